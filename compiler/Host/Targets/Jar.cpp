// The jni target. The Java classes and their native half are the same for every
// model and come with the installation, so making a jar needs no JDK.

#include "compiler/Host/Targets/Native.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"
#include "llvm/Support/EndianStream.h"

namespace ferrule::deploy {
namespace {

/// Little-endian integers, each as wide as its type.
template <typename... Fields> std::string record(Fields... fields) {
  std::string bytes;
  llvm::raw_string_ostream out(bytes);
  (llvm::support::endian::write(out, fields, llvm::endianness::little), ...);
  return bytes;
}

/// An uncompressed ZIP archive. It is always ZIP64, so that one way serves
/// every size, and it holds no time, so that it repeats.
Pieces zip(Deployment &deployment, ArrayRef<format::Section> files) {
  using U16 = uint16_t;
  using U32 = uint32_t;
  using U64 = uint64_t;
  constexpr U16 version = 45, zip64Field = 1, firstDayOf1980 = 0x21, none = 0;
  constexpr U32 inZip64Field = UINT32_MAX;

  Pieces pieces;
  std::string directory;
  U64 offset = 0;
  for (const auto &[name, bytes] : files) {
    U64 size = bytes.size();
    std::string common =
        record(version, /*flags*/ none, /*method*/ none, /*time*/ none,
               firstDayOf1980, llvm::crc32(llvm::arrayRefFromStringRef(bytes)),
               inZip64Field, inZip64Field, static_cast<U16>(name.size()));
    std::string header =
        llvm::join_items("", "PK\3\4", common, record(U16{20}), name,
                         record(zip64Field, U16{16}, size, size));
    directory +=
        llvm::join_items("", "PK\1\2", record(version), common,
                         record(U16{28}, /*comment*/ none, /*disk*/ none,
                                /*attributes*/ none, U32{0}, inZip64Field),
                         name, record(zip64Field, U16{24}, size, size, offset));
    offset += header.size() + size;
    pieces.insert(pieces.end(), {deployment.keep(std::move(header)), bytes});
  }
  U64 count = files.size(), size = directory.size();
  directory += "PK\6\6" +
               record(U64{44}, version, version, /*disks*/ U64{0}, count, count,
                      size, offset) +
               "PK\6\7" + record(U32{0}, offset + size, U32{1}) + "PK\5\6" +
               record(/*disks*/ U32{0}, static_cast<U16>(count),
                      static_cast<U16>(count), inZip64Field, inZip64Field,
                      /*comment*/ none);
  pieces.push_back(deployment.keep(std::move(directory)));
  return pieces;
}

} // namespace

LogicalResult emitJar(Deployment &deployment) {
  if (!deployment.isNative())
    return deployment.emitError()
           << "a jar holds this installation's runtime, which cannot run on "
           << deployment.target.triple;
  auto files = deployment.installedUnder("share/ferrule/java");
  if (failed(files))
    return failure();
  files->insert(files->begin(),
                {"META-INF/MANIFEST.MF",
                 "Manifest-Version: 1.0\r\n"
                 "Created-By: Ferrule " FERRULE_VERSION "\r\n\r\n"});
  for (StringRef name : {StringRef(runtimeLibrary), {"libferrule_jni.so"}}) {
    FailureOr<std::string_view> bytes =
        deployment.installed(("lib/" + name).str());
    if (failed(bytes))
      return failure();
    files->push_back({("ferrule/native/" + name).str(), *bytes});
  }

  std::string fileName = deployment.name + ".so";
  FailureOr<std::string_view> library =
      linkLibrary(deployment, Interface(deployment), fileName);
  if (failed(library))
    return failure();
  files->push_back({"ferrule/models/" + fileName, *library});
  deployment.setOutput(zip(deployment, *files));
  return success();
}

} // namespace ferrule::deploy
