#include "compiler/Driver/Commands.h"

#include "compiler/Driver/Options.h"
#include "compiler/Driver/Registration.h"
#include "compiler/Upstream/Upstream.h"
#include "runtime/format/File.h"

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

Status runCompile(ArrayRef<std::string> arguments) {
  llvm::Expected<Options> options = Options::parse(arguments);
  if (!options)
    return fail(Status::BadUsage, llvm::toString(options.takeError()));
  auto [inputs, help, version, llvmFlags] = options->command;
  std::string &output = options->host.output;
  if (help)
    return write("-", helpText());
  if (version)
    return write("-", "ferrule " FERRULE_VERSION "\n");
  if (inputs.size() != 1)
    return fail(Status::BadUsage,
                "expected one model; got " + Twine(inputs.size()));
  if (output.empty() && !options->stopAfter.empty())
    output = "-";
  if (output.empty() && !options->explain)
    return fail(Status::BadUsage, "name the output with -o");

  if (llvm::Error error = setLlvmFlags(llvmFlags))
    return fail(Status::BadUsage, llvm::toString(std::move(error)));

  const std::string &input = inputs.front();
  auto model = format::MappedFile::open(input);
  if (!model)
    return fail(Status::BadInput, model.error());
  CompileResult result =
      compile(model->bytes(), input == "-" ? "<stdin>" : input, *options);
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
  std::vector<std::string> arguments(argv + 1, argv + argc);
  return static_cast<int>(runCompile(arguments));
}

int optCommand(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerUpstreamDialects(registry);
  registerPasses();
  return asMainReturnCode(
      MlirOptMain(argc, argv, "Runs Ferrule's passes on MLIR\n", registry));
}

} // namespace ferrule
