#include "compiler/Driver/Compiler.h"

#include "compiler/Driver/Pipeline.h"
#include "compiler/Driver/Registration.h"
#include "compiler/Import/Import.h"
#include "compiler/Import/Onnx/Onnx.h"
#include "compiler/Upstream/Upstream.h"
#include "runtime/format/File.h"
#include "runtime/format/Safetensors.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/thread.h"

namespace ferrule {
namespace {

using Status = CompileResult::Status;

/// A chain of aliases nests attributes without any limit on brackets seeing it,
/// and a caller's thread may have little stack. Untouched pages cost nothing.
constexpr unsigned stackBytes = 256 << 20;

/// `file:line:column: error: message`. A location with no position in it gives
/// the source's name, and then its own if it has one.
void print(const Diagnostic &diagnostic, StringRef sourceName,
           raw_ostream &out) {
  Location loc = diagnostic.getLocation();
  auto position = loc->findInstanceOf<FileLineColRange>();
  if (position && position.getStartLine() != 0)
    out << position.getFilename().getValue() << ':' << position.getStartLine()
        << ':' << position.getStartColumn();
  else if (auto name = loc->findInstanceOf<NameLoc>())
    out << sourceName << ": at '" << name.getName().getValue() << "'";
  else
    out << sourceName;

  DiagnosticSeverity severity = diagnostic.getSeverity();
  out << (severity == DiagnosticSeverity::Error     ? ": error: "
          : severity == DiagnosticSeverity::Warning ? ": warning: "
                                                    : ": note: ");
  // A message may quote a constant of any size.
  constexpr size_t longest = 2000;
  std::string message = diagnostic.str();
  llvm::replace(message, '\n', ' ');
  out << StringRef(message).take_front(longest)
      << (message.size() > longest ? "...\n" : "\n");
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note, sourceName, out);
}

/// Requests each tensor of a safetensors file, and gives the file that their
/// data lies in.
format::Result<format::MappedFile>
requestWeights(const std::string &path, std::vector<WeightRequest> &weights) {
  auto file = format::MappedFile::open(path);
  if (!file)
    return format::Failure{file.error()};
  auto tensors = format::readSafetensors(file->bytes());
  if (!tensors)
    return format::Failure{path + ": " + tensors.error()};
  for (const format::NamedTensor &tensor : *tensors)
    weights.push_back({tensor.name, std::string(tensor.type->name),
                       tensor.shape, tensor.bytes});
  return file;
}

LogicalResult runPhase(const Phase &phase, ModuleOp module,
                       const Options &options) {
  PassManager passes(module.getContext());
  passes.enableVerifier(std::getenv("FERRULE_VERIFY_EACH") != nullptr);
  phase.build(passes, options);
  if (failed(passes.run(module)))
    return failure();
  // Later phases trust their input, and the first has handled the user's.
  return &phase == phases().begin() ? verify(module) : success();
}

LogicalResult lower(ModuleOp module, const Options &options,
                    CompileResult &result) {
  if (failed(runPhases(module, options, result)))
    return failure();
  if (options.stopAfter.empty())
    return success();
  llvm::raw_string_ostream out(result.output);
  module.print(out, OpPrintingFlags().assumeVerified());
  out << '\n';
  return success();
}

LogicalResult emitOnnx(ModuleOp module, const Options &options,
                       CompileResult &result) {
  llvm::raw_string_ostream out(result.output);
  return onnx::print(module, options.emit, options.onnxInputs, out);
}

/// A host target has written its own files, and left no text.
LogicalResult writeText(ModuleOp module, const Options &options,
                        CompileResult &result) {
  if (options.host.output.empty() || options.stopAfter.empty())
    return success();
  format::Status written =
      format::writeFile(options.host.output, std::exchange(result.output, {}));
  if (!written)
    return emitError(UnknownLoc::get(module.getContext()), written.error());
  return success();
}

CompileResult compileHere(StringRef source, StringRef sourceName,
                          const Options &options) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();
  registerUpstreamDialects(context);
  context.printOpOnDiagnostic(false);

  CompileResult result;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    llvm::raw_string_ostream out(result.diagnostics);
    print(diagnostic, sourceName, out);
  });
  OwningOpRef<ModuleOp> module =
      readModule(source, sourceName, options.entrypoint, &context);
  if (!module ||
      failed(options.emit.empty() ? lower(*module, options, result)
                                  : emitOnnx(*module, options, result)) ||
      failed(writeText(*module, options, result)))
    return {.status = Status::BadInput, .diagnostics = result.diagnostics};
  return result;
}

CompileResult refuse(Status status, const std::string &message) {
  return {.status = status, .diagnostics = "error: " + message + "\n"};
}

} // namespace

LogicalResult runPhases(ModuleOp module, const Options &options,
                        CompileResult &result) {
  bool started = options.startAfter.empty();
  if (started || options.target)
    options.target.value_or(llvm::cantFail(Target::parse("cpu")))
        .attachTo(module);
  options.llvmOptions.attachTo(module);

  for (const Phase &phase : phases()) {
    if (started && failed(runPhase(phase, module, options)))
      return failure();
    started |= phase.name == options.startAfter;
    if (started && phase.report &&
        failed(phase.report(module, options, result)))
      return failure();
    if (phase.name == options.stopAfter)
      break;
  }
  return success();
}

CompileResult compile(std::string_view source, const std::string &sourceName,
                      Options options) {
  if (!options.startAfter.empty() &&
      !(options.weights.empty() && options.weightsFile.empty()))
    return refuse(
        Status::BadUsage,
        "weights are chosen during import, which --start-after skips");
  format::Result<format::MappedFile> weightsFile =
      options.weightsFile.empty()
          ? format::MappedFile()
          : requestWeights(options.weightsFile, options.weights);
  if (!weightsFile)
    return refuse(Status::BadInput, weightsFile.error());

  CompileResult result;
  llvm::thread(std::optional(stackBytes), [&] {
    result = compileHere(source, sourceName, options);
  }).join();
  return result;
}

CompileResult compile(const CompileRequest &request) {
  llvm::Expected<Options> options = Options::parse(request.flags);
  if (!options)
    return refuse(Status::BadUsage, llvm::toString(options.takeError()));
  if (options->command != Options::Command())
    return refuse(Status::BadUsage,
                  "only ferrule-compile takes --help, "
                  "--version, --llvm-flag and the name of a file");
  options->weights = request.weights;
  options->borrowsWeights = request.borrowsWeights;
  return compile(request.source, request.sourceName, std::move(*options));
}

} // namespace ferrule
