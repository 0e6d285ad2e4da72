#ifndef FERRULE_TRITON_GPU_OPS
#define FERRULE_TRITON_GPU_OPS

include "compiler/Dialect/TritonGpu/TritonGpuBase.td"

class Ttg_Op<string mnemonic, list<Trait> traits, dag operands, dag outputs, string format>
    : Ttg_AnyOp<Ttg_Dialect, mnemonic, traits, operands, outputs, format>;

class Ttg_Alike<string a, string b> : TraitList<[AllShapesMatch<[a, b]>, AllElementTypesMatch<[a, b]>]>;

def Ttg_ConvertLayoutOp : Ttg_Op<"convert_layout", [Pure, Ttg_Alike<"source", "result">],
    (ins Tt_Tile:$source), (outs Tt_Tile:$result), "$source attr-dict `:` type($source) `->` type($result)">;

def Ttg_AllocOp : Ttg_Op<"local_alloc", [], (ins Optional<Tt_Tile>:$source), (outs Ttg_MemoryType:$result),
    "($source^)? attr-dict `:` functional-type(operands, results)">;
def Ttg_DeallocOp : Ttg_Op<"local_dealloc", [], (ins Ttg_MemoryType:$source), (outs),
    "$source attr-dict `:` qualified(type($source))">;
def Ttg_LoadOp : Ttg_Op<"local_load", [MemoryEffects<[MemRead]>, Ttg_Alike<"source", "result">],
    (ins Ttg_MemoryType:$source, Optional<Ttg_TokenType>:$token), (outs Tt_Tile:$result),
    "$source (`token` $token^)? attr-dict `:` qualified(type($source)) `->` type($result)">;
def Ttg_StoreOp : Ttg_Op<"local_store", [Ttg_Alike<"source", "target">],
    (ins Tt_Tile:$source, Ttg_MemoryType:$target), (outs),
    "$source `,` $target attr-dict `:` type($source) `->` qualified(type($target))">;
def Ttg_ScratchOp : Ttg_Op<"global_scratch_alloc", [], (ins I32Attr:$nbytes, I32Attr:$alignment),
    (outs Tt_PointerType:$result), "attr-dict `:` qualified(type($result))">;

class Ttg_ViewOp<string mnemonic, dag extra, string format>
    : Ttg_Op<mnemonic, [Pure, AllElementTypesMatch<["source", "result"]>],
             !con((ins Ttg_MemoryType:$source), extra), (outs Ttg_MemoryType:$result),
             "$source " # format # " attr-dict `:` qualified(type($source)) `->` qualified(type($result))"> {
  let hasVerifier = 1;
}
def Ttg_IndexOp : Ttg_ViewOp<"memdesc_index", (ins I32:$index), "`[` $index `]`">;
def Ttg_TransOp : Ttg_ViewOp<"memdesc_trans", (ins DenseI32ArrayAttr:$order), "">;
def Ttg_ReshapeOp : Ttg_ViewOp<"memdesc_reshape", (ins), "">;
def Ttg_SliceOp : Ttg_ViewOp<"memdesc_subslice", (ins DenseI32ArrayAttr:$offsets), "`` custom<Starts>($offsets)">;

def Ttg_CopyOp : Ttg_Op<"async_copy_global_to_local", [AttrSizedOperandSegments, AllShapesMatch<["source", "target"]>,
                                                       Tt_Derives<"source", "mask", "maskTypeOf">,
                                                       Tt_Derives<"source", "other", "pointeeTypeOf">],
    (ins StaticShapeTensorOf<[Tt_PointerType]>:$source, Ttg_MemoryType:$target, Optional<Tt_Booleans>:$mask,
         Optional<AnyType>:$other, Tt_CacheOrNone:$cache, Tt_EvictionOrNormal:$evict,
         DefaultValuedAttr<BoolAttr, "false">:$isVolatile), (outs Ttg_TokenType:$token), [{
  $source `,` $target (`mask` $mask^)? (`other` $other^)?
  oilist(`cacheModifier` `=` $cache | `evictionPolicy` `=` $evict) attr-dict `:` type($source) `->` type($target)
}]>;
def Ttg_CommitOp : Ttg_Op<"async_commit_group", [], (ins Variadic<Ttg_TokenType>:$tokens),
    (outs Ttg_TokenType:$token), "(`tokens` $tokens^)? attr-dict">;
def Ttg_WaitOp : Ttg_Op<"async_wait", [], (ins Variadic<Ttg_TokenType>:$tokens, I32Attr:$num),
    (outs Ttg_TokenType:$token), "($tokens^)? attr-dict">;
def Ttg_BarrierOp : Ttg_Op<"local_barrier", [], (ins), (outs), "attr-dict">;

#endif
