#include "compiler/OnnxMlir/Flags.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/StringSaver.h"

namespace ferrule::onnx_mlir {
namespace {

using llvm::Error;
using Given = decltype(Reading::flags);

constexpr Emission emissions[] = {
    {"ONNXBasic", ".onnx.mlir", "--emit=onnx"},
    {"ONNXIR", ".onnx.mlir", "--emit=onnx-shapes"},
    {"MLIR", ".onnx.mlir", "--stop-after=host"},
    {"LLVMIR", ".onnx.mlir", "--host-target=llvm"},
    {"Obj", ".o", "--host-target=object"},
    {"Lib", ".so", "--host-target=library"},
    {"JNI", ".jar", "--host-target=jni"},
};

Error refuse(const Twine &message) { return llvm::createStringError(message); }

std::vector<std::string> tokenize(StringRef text) {
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  SmallVector<const char *> words;
  llvm::cl::TokenizeGNUCommandLine(text, saver, words);
  return {words.begin(), words.end()};
}

template <auto Field> Error setText(Job &job, StringRef value) {
  job.*Field = value.str();
  return Error::success();
}

template <auto Field> Error setSwitch(Job &job, StringRef value) {
  bool off = value == "0" || value.equals_insensitive("false");
  job.*Field = !off;
  if (off || value.empty() || value == "1" || value.equals_insensitive("true"))
    return Error::success();
  return refuse("expected true or false; got '" + value + "'");
}

Error ignore(Job &, StringRef) { return Error::success(); }

Error setEmission(Job &job, StringRef name) {
  job.emission = findEmission(name);
  return job.emission ? Error::success()
                      : refuse("unknown flag '--Emit" + name + "'");
}

Error setAccelerator(Job &job, StringRef name) {
  job.accelerator = name.equals_insensitive("NONE") ? "" : name.lower();
  if (job.accelerator.empty() || job.accelerator.starts_with("cuda"))
    return Error::success();
  return refuse("cannot compile for the accelerator '" + name +
                "'; expected NONE, CUDA or CUDA:sm_NN");
}

/// `0:1x3x-1,2-4:8`, where an input of -1 is every input.
Error addShapes(Job &job, StringRef list) {
  for (StringRef item : llvm::split(list, ',')) {
    auto [inputs, dimensions] = item.trim().split(':');
    Job::Shape shape{0, -1};
    auto [first, last] = inputs.split('-');
    bool malformed =
        inputs != "-1" &&
        (first.getAsInteger(10, shape.first) ||
         (last.empty() ? first : last).getAsInteger(10, shape.last) ||
         shape.last < shape.first);
    SmallVector<StringRef> sizes;
    for (StringRef size : llvm::split(dimensions, 'x')) {
      uint64_t number = 0;
      malformed |= size != "-1" && size.getAsInteger(10, number);
      sizes.push_back(size == "-1" ? "?" : size);
    }
    if (malformed)
      return refuse("expected an input and its shape, such as 0:1x3x-1; got '" +
                    item + "'");
    shape.sizes = llvm::join(sizes, ",");
    job.shapes.push_back(std::move(shape));
  }
  return Error::success();
}

enum class Tool : uint8_t { Opt, Llc, Both };

/// No opt or llc is run, so the flags that belong to those programs are read
/// here. The rest are LLVM's own.
template <Tool For> Error addLlvmFlags(Job &job, StringRef text) {
  for (const std::string &word : tokenize(text)) {
    auto [name, value] = StringRef(word).ltrim('-').split('=');
    bool isLevel = name.size() == 2 && name.starts_with("O");
    if (isLevel && For == Tool::Opt)
      job.llvmOptions.passes = ("default<" + name + ">").str();
    else if (name == "passes" || name == "p")
      job.llvmOptions.passes = value.str();
    else if (name == "mtriple" || name == "march" || name == "mcpu")
      (name == "mtriple" ? job.triple
       : name == "march" ? job.arch
                         : job.cpu) = value.str();
    else if (name == "mattr")
      job.features += (job.features.empty() ? "" : ",") + value.str();
    else if (!isLevel)
      job.llvmFlags.push_back(word);
    else if (Error error = job.llvmOptions.setLevel(name.drop_front()))
      return error;
  }
  return Error::success();
}

struct Flag {
  /// Prefix: the value follows the name at once, as in -O3.
  enum class Form : uint8_t { Switch, Value, Prefix };

  StringRef name;
  Form form;
  Error (*apply)(Job &, StringRef);
  StringRef help;
};
using enum Flag::Form;

const Flag flags[] = {
    {"o", Value, setText<&Job::base>,
     "The output's path, without its extension"},
    {"Emit", Prefix, setEmission,
     "ONNXBasic, ONNXIR, MLIR, LLVMIR, Obj, Lib (the default) or JNI"},
    {"O", Prefix,
     [](Job &job, StringRef n) { return job.llvmOptions.setLevel(n); },
     "How hard LLVM works: 0 to 5; by default 2"},
    {"mtriple", Value, setText<&Job::triple>,
     "x86_64-linux-gnu or aarch64-linux-gnu"},
    {"march", Value, setText<&Job::arch>, "x86-64, aarch64, native or a CPU"},
    {"mcpu", Value, setText<&Job::cpu>, "A CPU; by default this machine's"},
    {"maccel", Value, setAccelerator, "NONE, CUDA or CUDA:sm_NN"},
    {"Xopt", Value, addLlvmFlags<Tool::Opt>, "A flag of LLVM's opt"},
    {"Xllc", Value, addLlvmFlags<Tool::Llc>, "A flag of LLVM's llc"},
    {"mllvm", Value, addLlvmFlags<Tool::Both>, "A flag for both"},
    {"shapeInformation", Value, addShapes,
     "The shapes of inputs, by position: 0:1x3x-1,1:8"},
    {"tag", Value, setText<&Job::tag>,
     "Ends the second name of each function; by default the output's name"},
    {"store-constants-to-file", Switch, setSwitch<&Job::storesConstantsInFile>,
     "Write the weights beside the output"},
    {"preserveMLIR", Switch, setSwitch<&Job::keepsMlir>,
     "Also write .input.mlir and .llvm.mlir"},
    {"preserveLLVMIR", Switch, setSwitch<&Job::keepsLlvmIr>, "Also write .ll"},
    {"preserveBitcode", Switch, setSwitch<&Job::keepsBitcode>,
     "Also write .bc"},
    {"menvVarName", Value, ignore,
     "The variable to read flags from, in place of ONNX_MLIR_FLAGS"},
    {"customEnvFlags", Value, ignore, "The same"},
    {"v", Switch, setSwitch<&Job::verbose>, "Print the steps and the plan"},
    {"help", Switch, setSwitch<&Job::help>, "Print this text"},
    {"version", Switch, setSwitch<&Job::version>, "Print the version"},

    // These ask for what Ferrule always does, or are hints that it need not
    // take.
    {"parallel", Switch, ignore},
    {"verifyInputTensors", Switch, ignore},
    {"useOnnxModelTypes", Switch, ignore},
    {"invokeOnnxVersionConverter", Switch, ignore},
    {"allowSorting", Switch, ignore},
    {"enable-fast-math", Switch, ignore},
    {"simd-data-layout", Switch, ignore},
    {"dimParams", Value, ignore},
    {"modelSize", Value, ignore},
    {"repeatOnnxTransform", Value, ignore},
    {"j", Value, ignore},
};

const Flag *findFlag(StringRef name) {
  const Flag *flag = llvm::find_if(flags, [&](const Flag &f) {
    return f.form == Prefix ? name.starts_with(f.name) : name == f.name;
  });
  return flag == std::end(flags) ? nullptr : flag;
}

/// As for every LLVM program, a flag has one dash or two.
llvm::Expected<Given> split(ArrayRef<std::string> words) {
  Given given;
  while (!words.empty()) {
    StringRef word = words.consume_front();
    if (word.contains('\0'))
      return refuse("a flag cannot hold a zero byte");
    if (word == "-" || !word.starts_with("-")) {
      given.emplace_back("", word);
      continue;
    }
    auto [name, value] = word.ltrim('-').split('=');
    const Flag *flag = findFlag(name == "h" ? "help" : name);
    if (!flag)
      return refuse("unknown flag '" + word + "'");
    if (flag->form == Prefix)
      value = word.ltrim('-').drop_front(flag->name.size()).ltrim('=');
    if (flag->form == Value && !word.contains('=')) {
      if (words.empty())
        return refuse(word + " needs a value");
      value = words.consume_front();
    }
    given.emplace_back(flag->name, value);
  }
  return given;
}

llvm::Expected<Given> splitWithEnvironment(ArrayRef<std::string> words) {
  llvm::Expected<Given> own = split(words);
  if (!own)
    return own;
  std::string variable = "ONNX_MLIR_FLAGS";
  for (const auto &[name, value] : *own)
    if (name == "menvVarName" || name == "customEnvFlags")
      variable = value;
  llvm::Expected<Given> all = split(tokenize(std::getenv(variable.c_str())));
  if (!all)
    return refuse("in " + variable + ": " + llvm::toString(all.takeError()));
  llvm::append_range(*all, *own);
  return all;
}

/// -march names an architecture, as it does for llc, or a CPU, as for gcc.
Error resolveArch(Job &job) {
  if (job.arch.empty())
    return Error::success();
  std::string triple = job.arch == "x86-64" ? "x86_64" : job.arch;
  llvm::Expected<Target> named = Target::parse("cpu", triple);
  if (llvm::errorToBool(named.takeError())) {
    job.cpu = job.cpu.empty() ? job.arch : job.cpu;
    return job.arch == "native" ? Error::success()
                                : Target::parse("cpu:" + job.arch).takeError();
  }
  llvm::Expected<Target> other = Target::parse("cpu", job.triple);
  if (other && !job.triple.empty() && other->triple != named->triple)
    return refuse("--march=" + job.arch +
                  " contradicts --mtriple=" + job.triple);
  job.triple = triple;
  return other.takeError();
}

/// This machine's CPU has no other name that says as much.
Error resolveNativeCpu(Job &job) {
  if (job.cpu != "native")
    return Error::success();
  job.cpu.clear();
  llvm::Expected<Target> asked = Target::parse("cpu", job.triple);
  if (asked && asked->triple != llvm::cantFail(Target::parse("cpu")).triple)
    return refuse("this machine's CPU does not run " + job.triple);
  job.triple.clear();
  return asked.takeError();
}

void resolveNames(Job &job) {
  if (job.base.empty()) {
    SmallString<128> path(job.input == "-" ? "stdin" : job.input);
    llvm::sys::path::replace_extension(path, "");
    job.base = path.str();
  }
  std::string tag = job.tag.value_or(llvm::sys::path::filename(job.base).str());
  job.tag = tag == "NONE" ? "" : StringRef(tag).lower();
  for (char &c : *job.tag)
    c = llvm::isAlnum(c) || c == '-' || c == '.' ? c : '_';
}

} // namespace

const Emission *findEmission(StringRef name) {
  const Emission *found = llvm::find_if(
      emissions, [&](const Emission &each) { return each.name == name; });
  return found == std::end(emissions) ? nullptr : found;
}

llvm::Expected<Job> Job::parse(ArrayRef<std::string> words) {
  Job job;
  if (Error error = splitWithEnvironment(words).moveInto(job.given))
    return error;
  for (const auto &[name, value] : job.given) {
    if (name.empty() && !job.input.empty())
      return refuse("expected one model; got '" + job.input + "' and '" +
                    value + "'");
    if (name.empty())
      job.input = value;
    else if (Error error = findFlag(name)->apply(job, value))
      return error;
  }
  for (auto resolve : {resolveArch, resolveNativeCpu})
    if (Error error = resolve(job))
      return error;
  resolveNames(job);
  if (Error error =
          Options::parse(job.flagsFor(job.emission->flag, job.outputFile()))
              .takeError())
    return error;
  return job;
}

std::vector<std::string> Job::flagsFor(StringRef kind, StringRef file) const {
  std::vector<std::string> result = {kind.str(), "--output=" + file.str()};
  auto add = [&](StringRef flag, const std::string &value) {
    if (!value.empty())
      result.push_back(flag.str() + value);
  };
  if (!accelerator.empty())
    add("--target=", accelerator);
  else
    add("--target=cpu:", cpu);
  add("--triple=", triple);
  add("--cpu-features=", features);
  add("--opt-level=",
      llvmOptions.level ? std::to_string(*llvmOptions.level) : "");
  add("--llvm-passes=", llvmOptions.passes);
  add("--store-weights=", storesConstantsInFile ? "files" : "");
  return result;
}

void Job::describeFlags(raw_ostream &out) {
  for (const Flag &flag : flags)
    if (!flag.help.empty())
      out << llvm::formatv("  {0,-26} {1}\n",
                           ((flag.name.size() == 1 ? "-" : "--") + flag.name +
                            (flag.form == Switch  ? ""
                             : flag.form == Value ? "=VALUE"
                                                  : "VALUE"))
                               .str(),
                           flag.help);
}

} // namespace ferrule::onnx_mlir
