// The executor, object and library targets.

#include "compiler/Host/Targets/Native.h"

#include "compiler/Host/RuntimeCalls.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/Path.h"

namespace ferrule::deploy {
namespace {

template <typename T> std::string bytesOfRecord(const T &record) {
  return {reinterpret_cast<const char *>(&record), sizeof record};
}

/// An ELF object whose one symbol names the data. LLVM would copy the data
/// several times, and cannot hold a constant of 4 GB.
Pieces dataObject(Deployment &deployment, StringRef symbol,
                  const Pieces &data) {
  using namespace llvm::ELF;
  bool isX86 = !deployment.target.isAArch64();
  std::string names(1, '\0');
  auto named = [&](StringRef name) {
    auto start = static_cast<Elf64_Word>(names.size());
    names += name.str() + '\0';
    return start;
  };
  enum : uint8_t { Null, Data, Symbols, Stack, Names, Count };
  uint64_t size = sizeOf(data);
  Elf64_Sym symbols[2] = {{},
                          {.st_name = named(symbol),
                           .st_info = STB_GLOBAL << 4 | STT_OBJECT,
                           .st_other = STV_HIDDEN,
                           .st_shndx = Data,
                           .st_size = size}};
  uint64_t symbolsOffset = sizeof(Elf64_Ehdr) + Count * sizeof(Elf64_Shdr);
  Elf64_Shdr sections[Count] = {
      {},
      // Linkers keep a large section from between code and what it addresses.
      {.sh_name = named(isX86 ? ".lrodata" : ".rodata"),
       .sh_type = SHT_PROGBITS,
       .sh_flags = SHF_ALLOC | (isX86 ? SHF_X86_64_LARGE : 0U),
       .sh_size = size,
       .sh_addralign = format::sectionAlignment},
      {.sh_name = named(".symtab"),
       .sh_type = SHT_SYMTAB,
       .sh_offset = symbolsOffset,
       .sh_size = sizeof symbols,
       .sh_link = Names,
       .sh_info = 1,
       .sh_addralign = alignof(Elf64_Sym),
       .sh_entsize = sizeof(Elf64_Sym)},
      {.sh_name = named(".note.GNU-stack"), .sh_type = SHT_PROGBITS},
      {.sh_name = named(".strtab"),
       .sh_type = SHT_STRTAB,
       .sh_offset = symbolsOffset + sizeof symbols,
       .sh_size = names.size()}};
  sections[Data].sh_offset = llvm::alignTo(
      sections[Names].sh_offset + names.size(), format::sectionAlignment);
  Elf64_Ehdr header{
      .e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = static_cast<Elf64_Half>(isX86 ? EM_X86_64 : EM_AARCH64),
      .e_version = EV_CURRENT,
      .e_shoff = sizeof(Elf64_Ehdr),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = Count,
      .e_shstrndx = Names};

  std::string start = bytesOfRecord(header) + bytesOfRecord(sections) +
                      bytesOfRecord(symbols) + names;
  start.resize(sections[Data].sh_offset);
  Pieces object = {deployment.keep(std::move(start))};
  llvm::append_range(object, data);
  return object;
}

FailureOr<std::vector<Pieces>> compileCode(Deployment &deployment,
                                           ArrayRef<ModuleOp> programs) {
  FailureOr<std::vector<std::string>> code = deployment.compile(programs);
  if (failed(code))
    return failure();
  std::vector<Pieces> objects;
  for (std::string &object : *code)
    objects.push_back({deployment.keep(std::move(object))});
  return objects;
}

FailureOr<std::vector<Pieces>> compileModel(Deployment &deployment,
                                            const Interface &interface) {
  OwningOpRef<ModuleOp> program = lowerRuntimeCalls(deployment.module),
                        exports = interface.lower(/*holdsData=*/false);
  return compileObjects(deployment, interface, {*program, *exports});
}

std::vector<std::string> sharedFlags(ArrayRef<std::string> more = {}) {
  std::vector<std::string> flags = {"-shared", "-Bsymbolic", "--strip-all",
                                    "-z", "now"};
  llvm::append_range(flags, more);
  return flags;
}

} // namespace

FailureOr<std::vector<Pieces>> compileObjects(Deployment &deployment,
                                              const Interface &interface,
                                              ArrayRef<ModuleOp> programs) {
  FailureOr<std::vector<Pieces>> objects = compileCode(deployment, programs);
  if (succeeded(objects))
    objects->push_back(
        dataObject(deployment, interface.dataSymbol, interface.data));
  return objects;
}

FailureOr<std::string_view> linkLibrary(Deployment &deployment,
                                        const Interface &interface,
                                        StringRef fileName) {
  FailureOr<std::vector<Pieces>> inputs = compileModel(deployment, interface);
  if (failed(inputs))
    return failure();
  // An empty library of the right name records the need, for any kind of CPU.
  for (StringRef needed : {StringRef(runtimeLibrary), StringRef("libm.so.6")}) {
    FailureOr<std::string_view> stub =
        deployment.link(dataObject(deployment, "nothing", {}),
                        sharedFlags(("--soname=" + needed).str()));
    if (failed(stub))
      return failure();
    inputs->push_back({*stub});
  }
  return deployment.link(*inputs, sharedFlags({("--soname=" + fileName).str(),
                                               "--rpath=$ORIGIN"}));
}

LogicalResult emitExecutable(Deployment &deployment) {
  auto objects = compileCode(deployment, *lowerRuntimeCalls(deployment.module));
  if (failed(objects))
    return failure();
  FailureOr<std::string_view> code = deployment.link(*objects, sharedFlags());
  if (failed(code))
    return failure();
  std::vector<format::Section> sections = {
      {"manifest", deployment.keep(deployment.manifestJson())},
      {"code", *code}};
  llvm::append_range(sections, deployment.embedded);
  if (!deployment.places.empty())
    sections.push_back({"places", deployment.keep(deployment.placesJson())});
  std::string directory;
  Pieces file = format::layOutContainer(sections, directory);
  file.front() = deployment.keep(std::move(directory));
  deployment.setOutput(std::move(file));
  return success();
}

LogicalResult emitObject(Deployment &deployment) {
  Interface interface(deployment);
  FailureOr<std::vector<Pieces>> objects = compileModel(deployment, interface);
  if (failed(objects))
    return failure();
  FailureOr<std::string_view> object =
      deployment.link(*objects, {"--relocatable"});
  if (failed(object))
    return failure();
  interface.offerHeader();
  deployment.setOutput({*object});
  return success();
}

LogicalResult emitLibrary(Deployment &deployment) {
  Interface interface(deployment);
  StringRef output = deployment.options.output;
  FailureOr<std::string_view> library =
      linkLibrary(deployment, interface,
                  output == "-" ? StringRef(deployment.name + ".so")
                                : llvm::sys::path::filename(output));
  if (failed(library))
    return failure();
  interface.offerHeader();
  deployment.setOutput({*library});
  if (!deployment.isNative())
    return success();
  FailureOr<std::string_view> runtime =
      deployment.installed(("lib/" + runtimeLibrary).str());
  if (succeeded(runtime))
    deployment.offerFile(runtimeLibrary, *runtime);
  return runtime;
}

} // namespace ferrule::deploy
