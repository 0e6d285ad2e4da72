#ifndef FERRULE_TRITON_OPS
#define FERRULE_TRITON_OPS

include "compiler/Dialect/Triton/TritonBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

/// An op with no `format` has only the generic form.
class Tt_Op<string mnemonic, list<Trait> traits, dag operands, dag outputs, string format = "">
    : Op<Tt_Dialect, mnemonic, traits> {
  let arguments = operands;
  let results = outputs;
  let assemblyFormat = !if(!empty(format), ?, format);
}
/// Its verifier relates the shapes.
class Tt_ShapedOp<string mnemonic, list<Trait> traits, dag operands, dag outputs, string format = "">
    : Tt_Op<mnemonic, traits, operands, outputs, format> {
  let hasVerifier = 1;
}

defvar Tt_Reads = MemoryEffects<[MemRead]>;
defvar Tt_Writes = MemoryEffects<[MemWrite]>;
defvar Tt_Conversion = "$source attr-dict `:` type($source) `->` type($result)";

//===--- Functions -------------------------------------------------------===//

def Tt_FuncOp : Tt_Op<"func", [FunctionOpInterface, IsolatedFromAbove],
    (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
         OptionalAttr<StrAttr>:$sym_visibility, OptionalAttr<DictArrayAttr>:$arg_attrs,
         OptionalAttr<DictArrayAttr>:$res_attrs), (outs)> {
  let regions = (region AnyRegion:$body);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::mlir::Region *getCallableRegion() { return isExternal() ? nullptr : &getBody(); }
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
  }];
}
def Tt_CallOp : Tt_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>],
    (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs), (outs Variadic<AnyType>:$outputs),
    "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)">;
def Tt_ReturnOp : Tt_ShapedOp<"return", [Pure, Terminator, HasParent<"FuncOp">],
    (ins Variadic<AnyType>:$values), (outs), "attr-dict ($values^ `:` type($values))?">;

class Tt_GridOp<string mnemonic> : Tt_Op<mnemonic, [Pure], (ins Tt_Axis:$axis), (outs I32:$result),
                                         "$axis attr-dict `:` type($result)">;
def Tt_ProgramIdOp : Tt_GridOp<"get_program_id">;
def Tt_NumProgramsOp : Tt_GridOp<"get_num_programs">;

def Tt_PrintOp : Tt_ShapedOp<"print", [Tt_Writes],
    (ins StrAttr:$prefix, BoolAttr:$hex, Variadic<AnyType>:$values, DenseI32ArrayAttr:$isSigned), (outs),
    "$prefix attr-dict (`:` $values^ `:` type($values))?">;
def Tt_AssertOp : Tt_Op<"assert", [Tt_Writes], (ins Tt_Booleans:$condition, StrAttr:$message), (outs),
    "$condition `,` $message attr-dict `:` type($condition)">;

//===--- Elements --------------------------------------------------------===//

class Tt_CastOp<string mnemonic, Type from, Type to>
    : Tt_Op<mnemonic, [Pure, SameOperandsAndResultShape], (ins from:$source), (outs to:$result), Tt_Conversion>;
def Tt_IntToPtrOp : Tt_CastOp<"int_to_ptr", Tt_Like<I64>, Tt_Pointers>;
def Tt_PtrToIntOp : Tt_CastOp<"ptr_to_int", Tt_Pointers, Tt_Like<I64>>;
def Tt_BitcastOp : Tt_CastOp<"bitcast", AnyType, AnyType>;
def Tt_FpToFpOp : Tt_Op<"fp_to_fp", [Pure, SameOperandsAndResultShape],
    (ins Tt_Floats:$source, OptionalAttr<Tt_Rounding>:$rounding), (outs Tt_Floats:$result),
    "$source attr-dict (`,` `rounding` `=` $rounding^)? `:` type($source) `->` type($result)">;

class Tt_MathOp<string mnemonic, Type type, dag operands, string format>
    : Tt_Op<mnemonic, [Pure, SameOperandsAndResultType], operands, (outs type:$result),
            format # " attr-dict `:` type($result)">;
def Tt_SqrtOp : Tt_MathOp<"precise_sqrt", Tt_Floats, (ins Tt_Floats:$x), "$x">;
def Tt_DivideOp : Tt_MathOp<"precise_divf", Tt_Floats, (ins Tt_Floats:$x, Tt_Floats:$y), "$x `,` $y">;
def Tt_MulHighOp : Tt_MathOp<"mulhiui", Tt_Integers, (ins Tt_Integers:$x, Tt_Integers:$y), "$x `,` $y">;
def Tt_ClampOp : Tt_MathOp<"clampf", Tt_Floats,
    (ins Tt_Floats:$x, Tt_Floats:$least, Tt_Floats:$most, Tt_Nans:$propagateNan),
    "$x `,` $least `,` $most `,` `propagateNan` `=` $propagateNan">;

def Tt_ExternOp : Tt_Op<"extern_elementwise", [],
    (ins Variadic<AnyType>:$inputs, StrAttr:$libname, StrAttr:$libpath, StrAttr:$symbol, BoolAttr:$pure),
    (outs AnyType:$result), "$inputs attr-dict `:` functional-type($inputs, $result)">;
def Tt_AssemblyOp : Tt_Op<"elementwise_inline_asm", [],
    (ins StrAttr:$asm_string, StrAttr:$constraints, BoolAttr:$pure, I32Attr:$packed_element,
         Variadic<AnyType>:$inputs), (outs Variadic<AnyType>:$outputs),
    "$asm_string attr-dict ($inputs^ `:` type($inputs))? `->` type($outputs)">;

//===--- Tiles -----------------------------------------------------------===//

def Tt_RangeOp : Tt_ShapedOp<"make_range", [Pure], (ins I32Attr:$start, I32Attr:$end),
    (outs 1DTensorOf<[I32]>:$result), "attr-dict `:` type($result)">;
def Tt_SplatOp : Tt_ShapedOp<"splat", [Pure], (ins AnyType:$source), (outs Tt_Tile:$result), Tt_Conversion>;
def Tt_UnsplatOp : Tt_ShapedOp<"unsplat", [Pure, TypesMatchWith<"the result is an element", "source", "result",
                                                                "::mlir::getElementTypeOrSelf($_self)">],
    (ins Tt_Tile:$source), (outs AnyType:$result), "$source attr-dict `:` type($source)">;

class Tt_ViewOp<string mnemonic, dag attributes = (ins), string format = Tt_Conversion>
    : Tt_ShapedOp<mnemonic, [Pure, SameOperandsAndResultElementType],
                  !con((ins Tt_Tile:$source), attributes), (outs Tt_Tile:$result), format>;
def Tt_BroadcastOp : Tt_ViewOp<"broadcast">;
def Tt_ExpandDimsOp : Tt_ViewOp<"expand_dims", (ins I32Attr:$axis)>;
def Tt_TransOp : Tt_ViewOp<"trans", (ins DenseI32ArrayAttr:$order)>;
def Tt_ReshapeOp : Tt_ViewOp<"reshape", (ins UnitAttr:$allow_reorder, UnitAttr:$efficient_layout), [{
  $source (`allow_reorder` $allow_reorder^)? (`efficient_layout` $efficient_layout^)? attr-dict
  `:` type($source) `->` type($result)
}]>;

class Tt_PairOp<string mnemonic>
    : Tt_ShapedOp<mnemonic, [Pure, SameTypeOperands, SameOperandsAndResultElementType],
                  (ins Tt_Tile:$lhs, Tt_Tile:$rhs), (outs Tt_Tile:$result),
                  "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)">;
def Tt_CatOp : Tt_PairOp<"cat">;
def Tt_JoinOp : Tt_PairOp<"join">;
def Tt_SplitOp : Tt_ShapedOp<"split", [Pure, AllTypesMatch<["lhs", "rhs"]>, SameOperandsAndResultElementType],
    (ins Tt_Tile:$source), (outs Tt_Tile:$lhs, Tt_Tile:$rhs),
    "$source attr-dict `:` type($source) `->` type($lhs)">;
def Tt_GatherOp : Tt_ShapedOp<"gather", [Pure, AllElementTypesMatch<["source", "result"]>,
                                         AllShapesMatch<["indices", "result"]>],
    (ins Tt_Tile:$source, StaticShapeTensorOf<[AnySignlessInteger]>:$indices, I32Attr:$axis,
         UnitAttr:$efficient_layout), (outs Tt_Tile:$result),
    "$source `[` $indices `]` attr-dict `:` functional-type(operands, results)">;
def Tt_HistogramOp : Tt_Op<"histogram", [Pure, Tt_Derives<"source", "mask", "maskTypeOf">],
    (ins 1DTensorOf<[AnySignlessInteger]>:$source, Optional<Tt_Booleans>:$mask), (outs 1DTensorOf<[I32]>:$result),
    "$source (`,` $mask^)? attr-dict `:` type($source) `->` type($result)">;

def Tt_DotOp : Tt_ShapedOp<"dot", [Pure, AllTypesMatch<["c", "result"]>],
    (ins Tt_Tile:$a, Tt_Tile:$b, Tt_Tile:$c,
         DefaultValuedAttr<Tt_Precision, "::ferrule::tt::Precision::Ieee">:$inputPrecision,
         DefaultValuedAttr<I32Attr, "0">:$maxNumImpreciseAcc), (outs Tt_Tile:$result), [{
  $a `,` $b `,` $c (`,` `inputPrecision` `=` $inputPrecision^)? attr-dict
  `:` type($a) `*` type($b) `->` type($result)
}]>;
def Tt_DotScaledOp : Tt_Op<"dot_scaled", [Pure, AttrSizedOperandSegments, AllTypesMatch<["c", "result"]>],
    (ins Tt_Tile:$a, Tt_Tile:$b, Tt_Tile:$c, Optional<Tt_Tile>:$a_scale, Optional<Tt_Tile>:$b_scale,
         Tt_Format:$a_elem_type, Tt_Format:$b_elem_type, BoolAttr:$fastMath,
         DefaultValuedAttr<BoolAttr, "true">:$lhs_k_pack, DefaultValuedAttr<BoolAttr, "true">:$rhs_k_pack),
    (outs Tt_Tile:$result), [{
  $a (`scale` $a_scale^)? `,` $b (`scale` $b_scale^)? `,` $c `lhs` `=` $a_elem_type `rhs` `=` $b_elem_type
  attr-dict `:` type($a) (`,` type($a_scale)^)? `*` type($b) (`,` type($b_scale)^)? `->` type($result)
}]>;

class Tt_CombiningOp<string mnemonic, dag attributes>
    : Tt_ShapedOp<mnemonic, [RecursiveMemoryEffects, SameOperandsShape],
                  !con((ins Variadic<Tt_Tile>:$inputs), attributes), (outs Variadic<AnyType>:$outputs)> {
  let regions = (region AnyRegion:$body);
}
class Tt_CombinedOp<string mnemonic, string parent>
    : Tt_Op<mnemonic # ".return", [Pure, Terminator, ReturnLike, HasParent<parent>],
            (ins Variadic<AnyType>:$values), (outs), "$values attr-dict `:` type($values)">;
def Tt_ReduceOp : Tt_CombiningOp<"reduce", (ins I32Attr:$axis)>;
def Tt_ReduceReturnOp : Tt_CombinedOp<"reduce", "ReduceOp">;
def Tt_ScanOp : Tt_CombiningOp<"scan", (ins I32Attr:$axis, BoolAttr:$reverse)>;
def Tt_ScanReturnOp : Tt_CombinedOp<"scan", "ScanOp">;
def Tt_MapOp : Tt_CombiningOp<"map_elementwise", (ins I32Attr:$pack)>;
def Tt_MapReturnOp : Tt_CombinedOp<"map_elementwise", "MapOp">;

//===--- Memory ----------------------------------------------------------===//

def Tt_AddPtrOp : Tt_Op<"addptr", [Pure, SameOperandsAndResultShape, AllTypesMatch<["ptr", "result"]>],
    (ins Tt_Pointers:$ptr, Tt_Integers:$offset), (outs Tt_Pointers:$result),
    "$ptr `,` $offset attr-dict `:` type($result) `,` type($offset)">;

defvar Tt_Hints = [{
  oilist(`cacheModifier` `=` $cache | `evictionPolicy` `=` $evict)
}];
defvar Tt_Checked = DefaultValuedAttr<DenseI32ArrayAttr, "::llvm::ArrayRef<int32_t>{}">;

def Tt_LoadOp : Tt_Op<"load", [AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
                               Tt_Gives<"ptr", "result", "pointeeTypeOf">,
                               Tt_Derives<"ptr", "mask", "maskTypeOf">,
                               Tt_Derives<"ptr", "other", "pointeeTypeOf">],
    (ins Tt_Pointers:$ptr, Optional<Tt_Booleans>:$mask, Optional<AnyType>:$other, Tt_Checked:$boundaryCheck,
         OptionalAttr<Tt_Padding>:$padding, Tt_CacheOrNone:$cache, Tt_EvictionOrNormal:$evict,
         DefaultValuedAttr<BoolAttr, "false">:$isVolatile), (outs AnyType:$result),
    !strconcat("$ptr (`,` $mask^)? (`,` $other^)? ", Tt_Hints, " attr-dict `:` type($ptr)")>;
def Tt_StoreOp : Tt_Op<"store", [Tt_Writes, Tt_Gives<"ptr", "value", "pointeeTypeOf">,
                                 Tt_Derives<"ptr", "mask", "maskTypeOf">],
    (ins Tt_Pointers:$ptr, AnyType:$value, Optional<Tt_Booleans>:$mask, Tt_Checked:$boundaryCheck,
         Tt_CacheOrNone:$cache, Tt_EvictionOrNormal:$evict), (outs),
    !strconcat("$ptr `,` $value (`,` $mask^)? ", Tt_Hints, " attr-dict `:` type($ptr)")>;

def Tt_AtomicOp : Tt_Op<"atomic_rmw", [SameOperandsAndResultShape, AllTypesMatch<["value", "result"]>],
    (ins Tt_Update:$atomic_rmw_op, Tt_Pointers:$ptr, AnyType:$value, Optional<Tt_Booleans>:$mask,
         Tt_Semantic:$sem, Tt_Scope:$scope), (outs AnyType:$result), [{
  $atomic_rmw_op `,` $sem `,` $scope `,` $ptr `,` $value (`,` $mask^)? attr-dict
  `:` functional-type(operands, $result)
}]>;
def Tt_CompareExchangeOp : Tt_Op<"atomic_cas", [SameOperandsAndResultShape,
                                                AllTypesMatch<["expected", "value", "result"]>],
    (ins Tt_Pointers:$ptr, AnyType:$expected, AnyType:$value, Tt_Semantic:$sem, Tt_Scope:$scope),
    (outs AnyType:$result),
    "$sem `,` $scope `,` $ptr `,` $expected `,` $value attr-dict `:` functional-type(operands, $result)">;

def Tt_BlockPointerOp : Tt_Op<"make_tensor_ptr", [Pure, SameVariadicOperandSize,
                                                  Tt_Gives<"result", "base", "basePointerOf">],
    (ins Tt_PointerType:$base, Variadic<I64>:$sizes, Variadic<I64>:$strides, Variadic<I32>:$starts,
         DenseI32ArrayAttr:$order), (outs Tt_PointerType:$result),
    "$base `,` `[` $sizes `]` `,` `[` $strides `]` `,` `[` $starts `]` attr-dict `:` type($result)">;
def Tt_AdvanceOp : Tt_Op<"advance", [Pure, AllTypesMatch<["ptr", "result"]>],
    (ins Tt_PointerType:$ptr, Variadic<I32>:$steps), (outs Tt_PointerType:$result),
    "$ptr `,` `[` $steps `]` attr-dict `:` type($result)">;

def Tt_MakeDescriptorOp : Tt_Op<"make_tensor_descriptor", [Pure, SameVariadicOperandSize],
    (ins Tt_PointerType:$base, Variadic<I32>:$sizes, Variadic<I64>:$strides,
         DefaultValuedAttr<Tt_Padding, "::ferrule::tt::Padding::Zero">:$padding),
    (outs Tt_DescriptorType:$result),
    "$base `,` `[` $sizes `]` `,` `[` $strides `]` attr-dict `:` type($base) `,` type($result)">;
def Tt_DescriptorLoadOp : Tt_Op<"descriptor_load", [Tt_Reads],
    (ins Tt_DescriptorType:$desc, Variadic<I32>:$starts, Tt_CacheOrNone:$cache, Tt_EvictionOrNormal:$evict),
    (outs Tt_Tile:$result),
    !strconcat("$desc `[` $starts `]` ", Tt_Hints, " attr-dict `:` qualified(type($desc)) `->` type($result)")>;
def Tt_DescriptorStoreOp : Tt_Op<"descriptor_store", [],
    (ins Tt_DescriptorType:$desc, Tt_Tile:$value, Variadic<I32>:$starts), (outs),
    "$desc `[` $starts `]` `,` $value attr-dict `:` qualified(type($desc)) `,` type($value)">;
def Tt_DescriptorReduceOp : Tt_Op<"descriptor_reduce", [],
    (ins Tt_BlockUpdate:$kind, Tt_DescriptorType:$desc, Tt_Tile:$value, Variadic<I32>:$starts), (outs),
    "$kind `,` $desc `[` $starts `]` `,` $value attr-dict `:` qualified(type($desc)) `,` type($value)">;
def Tt_DescriptorGatherOp : Tt_Op<"descriptor_gather", [Tt_Reads],
    (ins Tt_DescriptorType:$desc, 1DTensorOf<[I32]>:$rows, I32:$column), (outs 2DTensorOf<[AnyType]>:$result),
    "$desc `[` $rows `,` $column `]` attr-dict `:` functional-type(operands, results)">;
def Tt_DescriptorScatterOp : Tt_Op<"descriptor_scatter", [],
    (ins Tt_DescriptorType:$desc, 1DTensorOf<[I32]>:$rows, I32:$column, 2DTensorOf<[AnyType]>:$value), (outs),
    "$desc `[` $rows `,` $column `]` `,` $value attr-dict `:` type(operands)">;

#endif
