// Where Ferrule's own files are.

#pragma once

#include <string>

namespace ferrule {

/// The folder above that of the compiler's library, which holds bin/ and lib/.
const std::string &installationRoot();

} // namespace ferrule
