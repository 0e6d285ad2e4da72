#include "compiler/include/ferrule/compiler.h"

#include "compiler/Driver/Compiler.h"
#include "runtime/format/File.h"

namespace ferrule::inline v1 {

Compilation compileFile(const std::string &path,
                        const std::vector<std::string> &flags) {
  auto file = format::MappedFile::open(path);
  if (!file)
    return {.messages = "error: " + file.error() + "\n"};
  return compileMemory(file->bytes(), flags, path);
}

Compilation compileMemory(std::string_view model,
                          const std::vector<std::string> &flags,
                          const std::string &name) {
  CompileResult result =
      compile({.source = model, .sourceName = name, .flags = flags});
  return {result.status == CompileResult::Status::Success,
          std::move(result.output), std::move(result.diagnostics),
          std::move(result.explanation)};
}

} // namespace ferrule::inline v1
