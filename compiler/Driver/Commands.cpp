#include "compiler/Driver/Commands.h"

#include "compiler/Driver/Options.h"
#include "compiler/Driver/Plugins.h"
#include "compiler/Driver/Registration.h"
#include "compiler/Import/Torch/ExportedProgram.h"
#include "compiler/Import/Triton/Triton.h"
#include "compiler/Schedule/Templates.h"
#include "compiler/Upstream/Upstream.h"
#include "runtime/format/File.h"
#include "runtime/format/Safetensors.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/raw_ostream.h"

namespace ferrule {
namespace {

using Status = CompileResult::Status;

constexpr StringLiteral usage = "usage: ferrule-compile MODEL -o OUT [FLAG]...";

Status fail(Status status, const Twine &message) {
  llvm::errs() << "ferrule-compile: error: " << message << '\n';
  if (status == Status::BadUsage)
    llvm::errs() << usage << "  (--help lists the flags)\n";
  return status;
}

Status write(const std::string &path, std::string_view bytes) {
  format::Status written = format::writeFile(path, bytes);
  return written ? Status::Success : fail(Status::BadInput, written.error());
}

std::string helpText() {
  std::string text;
  llvm::raw_string_ostream out(text);
  out << usage << "\n\nCompiles StableHLO or an ONNX model to an executable. "
      << "A MODEL of - is standard input.\n\n";
  Options::describeFlags(out);
  out << "The exit status is 1 for an error in the input, and 2 for wrong "
         "usage.\n";
  return text;
}

/// A .pt2 file holds its weights, so by default the output does too.
CompileResult compileExportedProgram(std::string_view bytes,
                                     const std::string &name, Options options,
                                     const char *command) {
  auto program = importer::convertExportedProgram(bytes, command);
  auto weights = program ? format::readSafetensors(program->weights.bytes())
                         : format::Failure{program.error()};
  if (!weights)
    return {.status = Status::BadInput,
            .diagnostics = name + ": error: " + weights.error() + "\n"};
  for (const format::NamedTensor &weight : *weights)
    options.weights.push_back({weight.name, std::string(weight.type->name),
                               weight.shape, weight.bytes});
  if (options.host.target == "executor" && !options.host.weights)
    options.host.weights = Placement::Embedded;
  return compile(program->text.bytes(), name, std::move(options));
}

Status runCompile(const char *command, ArrayRef<std::string> arguments) {
  llvm::Expected<Options> options = Options::parse(arguments);
  if (!options)
    return fail(Status::BadUsage, llvm::toString(options.takeError()));
  auto [inputs, help, version, listsTemplates, llvmFlags] = options->command;
  std::string &output = options->host.output;
  if (help)
    return write("-", helpText());
  if (version)
    return write("-", "ferrule " FERRULE_VERSION "\n");
  if (listsTemplates)
    return write("-", listTemplates());
  if (options->printPipeline) {
    CompileResult result = compile("", "", *options);
    llvm::errs() << result.diagnostics;
    return result.status == Status::Success
               ? write(output.empty() ? "-" : output, result.output)
               : result.status;
  }
  if (inputs.size() != 1)
    return fail(Status::BadUsage,
                "expected one model; got " + Twine(inputs.size()));
  if (output.empty() && !options->stopAfter.empty())
    output = "-";
  if (output.empty() && !options->explain && options->schedule.output.empty() &&
      options->schedule.record.empty())
    return fail(Status::BadUsage, "name the output with -o");

  if (llvm::Error error = setLlvmFlags(llvmFlags))
    return fail(Status::BadUsage, llvm::toString(std::move(error)));

  const std::string &input = inputs.front();
  auto model = format::MappedFile::open(input);
  if (!model)
    return fail(Status::BadInput, model.error());
  std::string name = input == "-" ? "<stdin>" : input;
  CompileResult result =
      importer::isExportedProgram(model->bytes())
          ? compileExportedProgram(model->bytes(), name, *options, command)
          : compile(model->bytes(), name, *options);
  llvm::errs() << result.diagnostics;
  if (result.status != Status::Success)
    return result.status;

  if (output != "-")
    return write("-", result.explanation);
  llvm::errs() << result.explanation;
  return Status::Success;
}

} // namespace

int compileCommand(int argc, char **argv) {
  if (std::optional<int> status = takePluginFlags(argc, argv))
    return *status;
  std::vector<std::string> arguments(argv + 1, argv + argc);
  return static_cast<int>(runCompile(argv[0], arguments));
}

int optCommand(int argc, char **argv) {
  if (std::optional<int> status = takePluginFlags(argc, argv))
    return *status;
  DialectRegistry registry;
  registerDialects(registry);
  registerUpstreamDialects(registry);
  triton::registerDialects(registry);
  registerPluginDialects(registry);
  registerPasses();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "Runs Ferrule's passes on MLIR\n", registry));
}

} // namespace ferrule
