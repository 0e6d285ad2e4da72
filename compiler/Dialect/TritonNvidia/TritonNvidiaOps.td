#ifndef FERRULE_TRITON_NVIDIA_OPS
#define FERRULE_TRITON_NVIDIA_OPS

include "compiler/Dialect/TritonGpu/TritonGpuBase.td"

def Ttng_Dialect : Dialect {
  let name = "ttng";
  let summary = "The instructions of Hopper, as TTGIR spells them";
  let cppNamespace = "::ferrule::ttng";
  let dependentDialects = ["::ferrule::ttg::TtgDialect"];
}

class Ttng_Op<string mnemonic, dag operands, string format, dag outputs = (outs), list<Trait> traits = []>
    : Ttg_AnyOp<Ttng_Dialect, mnemonic, traits, operands, outputs, format>;

def Ttng_Factor : AnyTypeOf<[Tt_Tile, Ttg_MemoryType]>;

def Ttng_DotOp : Ttng_Op<"warp_group_dot",
    (ins Ttng_Factor:$a, Ttng_Factor:$b, Tt_Tile:$c, Optional<I1>:$usesC),
    "$a `,` $b `,` $c (`,` $usesC^)? attr-dict `:` type($a) `*` type($b) `->` type($result)",
    (outs Tt_Tile:$result), [AllTypesMatch<["c", "result"]>]> {
  let hasVerifier = 1;
}
def Ttng_DotWaitOp : Ttng_Op<"warp_group_dot_wait", (ins Variadic<Ttng_Factor>:$inputs, I32Attr:$pendings),
    "$inputs attr-dict `:` type($inputs) `` custom<SameTypes>(ref(type($inputs)), type($outputs))",
    (outs Variadic<Ttng_Factor>:$outputs)> {
  let hasVerifier = 1;
}
def Ttng_FenceOp : Ttng_Op<"fence_async_shared", (ins BoolAttr:$bCluster), "attr-dict">;

class Ttng_BarrierOp<string mnemonic, dag extra, string format>
    : Ttng_Op<mnemonic, !con((ins Ttg_MemoryType:$barrier), extra),
              "$barrier " # format # " `:` qualified(type($barrier))">;
def Ttng_InitBarrierOp : Ttng_BarrierOp<"init_barrier", (ins I32Attr:$count), "`,` $count attr-dict">;
def Ttng_DropBarrierOp : Ttng_BarrierOp<"inval_barrier", (ins), "attr-dict">;
def Ttng_ExpectOp : Ttng_BarrierOp<"barrier_expect", (ins I32Attr:$size, I1:$condition),
                                   "`,` $size attr-dict `,` $condition">;
def Ttng_WaitBarrierOp : Ttng_Op<"wait_barrier",
    (ins Ttg_MemoryType:$barrier, I32:$phase, Optional<I1>:$condition, Variadic<Ttg_MemoryType>:$guarded), [{
  $barrier `,` $phase (`,` $condition^)? (`deps` $guarded^)? attr-dict
  `:` qualified(type($barrier)) (`,` type($guarded)^)?
}], (outs), [AttrSizedOperandSegments]>;

def Ttng_BlockLoadOp : Ttng_Op<"async_tma_copy_global_to_local",
    (ins Tt_DescriptorType:$desc, Variadic<I32>:$starts, Ttg_MemoryType:$barrier, Ttg_MemoryType:$target,
         I1:$condition, Tt_CacheOrNone:$cache, Tt_EvictionOrNormal:$evict), [{
  $desc `[` $starts `]` $target `,` $barrier `,` $condition
  oilist(`cacheModifier` `=` $cache | `evictionPolicy` `=` $evict) attr-dict
  `:` qualified(type($desc)) `,` qualified(type($barrier)) `->` qualified(type($target))
}]>;
defvar Ttng_BlockWrite = "$desc `[` $starts `]` $source attr-dict `:` qualified(type($desc)) `,` qualified(type($source))";
def Ttng_BlockStoreOp : Ttng_Op<"async_tma_copy_local_to_global",
    (ins Tt_DescriptorType:$desc, Variadic<I32>:$starts, Ttg_MemoryType:$source), Ttng_BlockWrite>;
def Ttng_BlockReduceOp : Ttng_Op<"async_tma_reduce",
    (ins Tt_BlockUpdate:$kind, Tt_DescriptorType:$desc, Variadic<I32>:$starts, Ttg_MemoryType:$source),
    !strconcat("$kind `,` ", Ttng_BlockWrite)>;
def Ttng_StoreWaitOp : Ttng_Op<"async_tma_store_wait", (ins I32Attr:$pendings), "attr-dict">;

def Ttng_CreateMapOp : Ttng_Op<"tensormap_create",
    (ins Tt_PointerType:$map, Tt_PointerType:$base, Variadic<I32>:$box, Variadic<I32>:$sizes,
         Variadic<I64>:$strides, Variadic<I32>:$steps, I32Attr:$fill_mode), [{
  $map `,` $base `,` `[` $box `]` `,` `[` $sizes `]` `,` `[` $strides `]` `,` `[` $steps `]` attr-dict
  `:` functional-type(operands, results)
}], (outs), [AttrSizedOperandSegments]> {
  let description = "The lists have the last dimension first. `strides` leaves it out, and counts bytes.";
}
def Ttng_AcquireMapOp : Ttng_Op<"tensormap_fenceproxy_acquire", (ins Tt_PointerType:$map),
    "$map attr-dict `:` qualified(type($map))">;
def Ttng_UseMapOp : Ttng_Op<"reinterpret_tensor_descriptor", (ins Tt_PointerType:$map),
    "$map attr-dict `:` qualified(type($map)) `to` qualified(type($result))", (outs Tt_DescriptorType:$result)>;

#endif
