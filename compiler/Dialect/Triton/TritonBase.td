// The types and enumerations of Triton's dialects. Triton prints an enumeration
// as a bare integer wherever an op has no syntax for it, so the numbers matter.

#ifndef FERRULE_TRITON_BASE
#define FERRULE_TRITON_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tt_Dialect : Dialect {
  let name = "tt";
  let summary = "Triton's kernels, as Triton 3.6 prints them";
  let cppNamespace = "::ferrule::tt";
  let useDefaultTypePrinterParser = 1;
}

def Tt_PointerType : TypeDef<Tt_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "pointer";
  let description = "A pointer to a tensor is a block pointer.";
  let parameters = (ins "::mlir::Type":$pointee, DefaultValuedParameter<"int", "1">:$addressSpace);
  let assemblyFormat = "`<` $pointee (`,` $addressSpace^)? `>`";
}

def Tt_DescriptorType : TypeDef<Tt_Dialect, "Descriptor"> {
  let mnemonic = "tensordesc";
  let summary = "tensor descriptor";
  let parameters = (ins "::mlir::RankedTensorType":$block);
  let assemblyFormat = "`<` $block `>`";
}

defvar Tt_Tile = AnyStaticShapeTensor;
class Tt_Like<Type element> : Type<Or<[element.predicate, StaticShapeTensorOf<[element]>.predicate]>,
                                   element.summary # ", or a tile of them">;
def Tt_Floats : Tt_Like<AnyFloat>;
def Tt_Integers : Tt_Like<AnySignlessInteger>;
def Tt_Booleans : Tt_Like<I1>;
def Tt_Pointers : Tt_Like<Tt_PointerType>;

/// The cases are numbered from `first`.
class Tt_Enum<string name, int first, list<list<string>> cases>
    : I32EnumAttr<name, name, !foreach(i, !range(cases),
                                       I32EnumAttrCase<cases[i][0], !add(i, first), cases[i][1]>)> {
  let cppNamespace = "::ferrule::tt";
}

def Tt_Axis : Tt_Enum<"Axis", 0, [["X", "x"], ["Y", "y"], ["Z", "z"]]>;
def Tt_Cache : Tt_Enum<"Cache", 1, [["None", "none"], ["Ca", "ca"], ["Cg", "cg"], ["Wb", "wb"],
                                    ["Cs", "cs"], ["Wt", "wt"], ["Cv", "cv"]]>;
def Tt_Eviction : Tt_Enum<"Eviction", 1, [["Normal", "evict_normal"], ["First", "evict_first"],
                                          ["Last", "evict_last"]]>;
def Tt_Padding : Tt_Enum<"Padding", 1, [["Zero", "zero"], ["Nan", "nan"]]>;
def Tt_Semantic : Tt_Enum<"Semantic", 1, [["Relaxed", "relaxed"], ["Acquire", "acquire"],
                                          ["Release", "release"], ["Both", "acq_rel"]]>;
def Tt_Scope : Tt_Enum<"Scope", 1, [["Gpu", "gpu"], ["Cta", "cta"], ["System", "sys"]]>;
def Tt_Update : Tt_Enum<"Update", 1, [["And", "and"], ["Or", "or"], ["Xor", "xor"], ["Add", "add"],
                                      ["FloatAdd", "fadd"], ["Max", "max"], ["Min", "min"],
                                      ["UnsignedMax", "umax"], ["UnsignedMin", "umin"],
                                      ["Exchange", "exch"]]>;
def Tt_BlockUpdate : Tt_Enum<"BlockUpdate", 1, [["Add", "add"], ["Min", "min"], ["Max", "max"],
                                                ["Increment", "inc"], ["Decrement", "dec"],
                                                ["And", "and"], ["Or", "or"], ["Xor", "xor"]]>;
def Tt_Rounding : Tt_Enum<"Rounding", 0, [["TowardZero", "rtz"], ["NearestEven", "rtne"]]>;
def Tt_Precision : Tt_Enum<"Precision", 0, [["Tf32", "tf32"], ["Tf32x3", "tf32x3"], ["Ieee", "ieee"],
                                            ["Bf16x3", "bf16x3"], ["Bf16x6", "bf16x6"]]>;
def Tt_Format : Tt_Enum<"Format", 0, [["E4m3", "e4m3"], ["E5m2", "e5m2"], ["E2m3", "e2m3"],
                                      ["E3m2", "e3m2"], ["E2m1", "e2m1"], ["Bf16", "bf16"],
                                      ["Fp16", "fp16"]]>;
def Tt_Nans : I32EnumAttr<"Nans", "Nans", [I32EnumAttrCase<"None", 0, "none">,
                                           I32EnumAttrCase<"All", 65535, "all">]> {
  let cppNamespace = "::ferrule::tt";
}

defvar Tt_CacheOrNone = DefaultValuedAttr<Tt_Cache, "::ferrule::tt::Cache::None">;
defvar Tt_EvictionOrNormal = DefaultValuedAttr<Tt_Eviction, "::ferrule::tt::Eviction::Normal">;

/// The type of the optional operand `to` is `derive` of the type of `from`.
class Tt_Derives<string from, string to, string derive>
    : OptionalTypesMatchWith<"the type of " # to # " follows from that of " # from, from, to,
                             "::ferrule::tt::" # derive # "($_self)">;
class Tt_Gives<string from, string to, string derive>
    : TypesMatchWith<"the type of " # to # " follows from that of " # from, from, to,
                     "::ferrule::tt::" # derive # "($_self)">;

#endif
