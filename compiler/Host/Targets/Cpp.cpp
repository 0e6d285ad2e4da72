// The cpp target: a folder that builds with a C++ compiler alone.

#include "compiler/Host/Targets/CppPrinter.h"
#include "compiler/Host/Targets/Native.h"
#include "ferrule/linked.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::deploy {
namespace {

using llvm::formatv;

constexpr const char *preamble =
    R"(// The host program of the model {0}, written by Ferrule {1}. It finds each
// tensor's memory, decides control flow and launches the kernels.

#include "{0}.h"

#include <ferrule/linked.h>

#include <algorithm>
#include <initializer_list>

// These are in {0}_kernels.o.
extern "C" const char {2}[];
)";

constexpr const char *description = R"(
static const FerruleLinkedFunction functions[] = {{
{0}};

static const char manifest[] = {1};

static const char places[] = {2};

// It has external linkage so that no code refers to the data, which may be too
// far to reach.
extern const FerruleLinkedModel {3} = {{
    {4}, sizeof(FerruleRuntimeTable), manifest, places, {5}, {6}, functions};
)";

constexpr const char *cmakeLists =
    R"(# Defines the library {0}_model. Use add_subdirectory on this folder, and link to it.
cmake_minimum_required(VERSION 3.18)
project({0} LANGUAGES CXX)

# A project's models share one runtime: the installed one, if it has been found already.
set(FERRULE_WITH_CUDA {1})
add_subdirectory(runtime)

add_library({0}_model STATIC {0}.cpp {0}_kernels.o)
target_compile_features({0}_model PRIVATE cxx_std_11)
target_include_directories({0}_model PUBLIC ${{CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries({0}_model PUBLIC Ferrule::Runtime m)
set_target_properties({0}_model PROPERTIES POSITION_INDEPENDENT_CODE ON)
)";

/// A raw string, with a line for each object. A parenthesis could end it, and
/// stands only in JSON's own strings, where it can be escaped.
std::string rawString(StringRef json) {
  std::string text = "R\"(";
  bool inString = false, isEscaped = false;
  for (char c : json) {
    if (c == '{' && !inString && text.back() != '(' && text.back() != ':')
      text += "\n    ";
    text += c == ')' ? StringRef("\\u0029") : StringRef(&c, 1);
    inString ^= c == '"' && !isEscaped;
    isEscaped = c == '\\' && !isEscaped;
  }
  return text + ")\"";
}

void printExport(const Export &function, StringRef linkedSymbol,
                 raw_ostream &out) {
  auto toText = llvm::makeVisitor(
      [&](Export::Linked) { return ("&" + linkedSymbol).str(); },
      [](StringRef parameter) { return parameter.str(); },
      [](int64_t number) { return std::to_string(number); });
  auto arguments = llvm::map_range(
      function.arguments, [&](auto &each) { return std::visit(toText, each); });
  out << formatv("\n{0} {{\n  return {1}({2});\n}\n", function.declaration(),
                 function.callee, llvm::join(arguments, ", "));
}

FailureOr<std::string> printSource(Deployment &deployment,
                                   const Interface &interface) {
  std::string source, functions;
  llvm::raw_string_ostream out(source);
  out << formatv(preamble, deployment.name, FERRULE_VERSION,
                 interface.dataSymbol);
  if (failed(printHostProgram(deployment.module, out)))
    return failure();
  for (const auto &[inManifest, inCode] : interface.functions)
    functions += formatv("    {{{0}, {1}},\n", quoted(inManifest), inCode);
  out << formatv(description, functions, rawString(deployment.manifestJson()),
                 rawString(deployment.placesJson()), interface.linkedSymbol,
                 FERRULE_LINKED_VERSION, interface.dataSymbol,
                 interface.functions.size());
  for (const Export &function : interface.exports)
    printExport(function, interface.linkedSymbol, out);
  return source;
}

} // namespace

LogicalResult emitCpp(Deployment &deployment) {
  auto runtime = deployment.installedUnder("share/ferrule/runtime");
  Interface interface(deployment);
  FailureOr<std::string> source = printSource(deployment, interface);
  if (failed(runtime) || failed(source))
    return failure();
  auto objects = compileObjects(deployment, interface, {});
  if (failed(objects))
    return failure();
  FailureOr<std::string_view> kernels =
      deployment.link(*objects, {"--relocatable"});
  if (failed(kernels))
    return failure();

  bool isCuda = deployment.target.isCuda();
  for (const auto &[path, bytes] : *runtime)
    if (isCuda || !path.starts_with("cuda/"))
      deployment.addFile("runtime/" + path, {bytes});
  const std::string &name = deployment.name;
  deployment.addFile(name + "_kernels.o", {*kernels});
  deployment.addFile(name + ".h", {deployment.keep(interface.header())});
  deployment.addFile(name + ".cpp", {deployment.keep(std::move(*source))});
  deployment.addFile(
      "CMakeLists.txt",
      {deployment.keep(formatv(cmakeLists, name, isCuda ? "ON" : "OFF"))});
  return success();
}

} // namespace ferrule::deploy
