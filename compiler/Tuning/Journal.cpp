#include "compiler/Tuning/Journal.h"

#include "runtime/format/File.h"

#include "mlir/IR/Builders.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

namespace ferrule::tuning {
namespace {

using format::Json;

constexpr int64_t formatVersion = 1;

} // namespace

FailureOr<Journal> Journal::open(const std::string &path,
                                 MLIRContext *context) {
  Journal journal(path, context);
  bool isCut = false;
  if (auto file = format::MappedFile::open(path)) {
    StringRef text = file->bytes();
    for (StringRef line : llvm::split(text, '\n'))
      journal.read(line);
    isCut = !text.empty() && !text.ends_with('\n');
  }
  // A file that cannot be written is reported before any time is spent.
  if (failed(journal.append(isCut ? "\n" : "")))
    return failure();
  return journal;
}

void Journal::read(std::string_view line) {
  format::Result<Json> entry = Json::parse(line);
  if (!entry)
    return;
  const Json missing;
  auto field = [&](StringRef name) -> const Json & {
    const Json *found = entry->find(name);
    return found ? *found : missing;
  };
  const Json &settings = field("set");
  Trial trial{{},
              field("final").boolean,
              {field("failure").string, field("microseconds").real,
               field("ratio").real, field("upper_ratio").real}};
  const Measurement &m = trial.measurement;
  if (field("version").integer != formatVersion ||
      settings.kind != Json::Kind::Object ||
      (m.failure.empty() && !(m.ratio > 0 && m.microseconds > 0)) ||
      llvm::any_of(settings.children, [](const Json &setting) {
        return setting.key.empty() || !setting.children.empty();
      }))
    return;
  trial.settings = membersOf(settings, context);
  trials[field("task").string].push_back(trial);
}

LogicalResult Journal::add(StringRef task, const Trial &trial) const {
  const Measurement &m = trial.measurement;
  std::string outcome =
      m.failure.empty()
          ? llvm::formatv(
                R"("microseconds": {0:f4}, "ratio": {1:f4}, "upper_ratio": {2:f4})",
                m.microseconds, m.ratio, m.upperRatio)
                .str()
          : R"("failure": )" + toJson(StringAttr::get(context, m.failure));
  return append(
      llvm::formatv(
          R"({{"version": {0}, "task": "{1}", "set": {2}, "final": {3}, {4}})",
          formatVersion, task, toJson(trial.settings), trial.isFinal, outcome)
          .str() +
      "\n");
}

LogicalResult Journal::append(StringRef text) const {
  if (path.empty())
    return success();
  std::error_code error;
  llvm::raw_fd_ostream out(path, error, llvm::sys::fs::OF_Append);
  if (!error) {
    out << text;
    out.close();
    error = out.error();
    out.clear_error();
  }
  if (error)
    return emitError(UnknownLoc::get(context))
           << "cannot write '" << path << "': " << error.message();
  return success();
}

} // namespace ferrule::tuning
