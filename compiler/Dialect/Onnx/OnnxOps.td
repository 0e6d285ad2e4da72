#ifndef FERRULE_ONNX_OPS
#define FERRULE_ONNX_OPS

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Onnx_Dialect : Dialect {
  let name = "onnx";
  let summary = "An ONNX model, node for node";
  let description = [{
    A node is an op that the dialect does not declare, named after its type:
    `onnx.Conv`, or `onnx.com.microsoft.Gelu`. It keeps its attributes, and its
    graphs are regions. What an op means is known only to the importer.
  }];
  let cppNamespace = "::ferrule::onnx";
  let useDefaultTypePrinterParser = 1;
}

class Onnx_Type<string name, string keyword> : TypeDef<Onnx_Dialect, name> {
  let mnemonic = keyword;
}

class Onnx_Container<string name, string keyword> : Onnx_Type<name, keyword> {
  let parameters = (ins "::mlir::Type":$content);
  let assemblyFormat = "`<` $content `>`";
}

def Onnx_SequenceType : Onnx_Container<"Sequence", "sequence">;
def Onnx_OptionalType : Onnx_Container<"Optional", "optional">;

def Onnx_UnknownType : Onnx_Type<"Unknown", "unknown"> {
  let summary = "A type that is neither declared nor inferred yet";
}

def Onnx_OmittedOp : Op<Onnx_Dialect, "omitted", [Pure]> {
  let summary = "Stands for an optional input that a node leaves out";
  let results = (outs NoneType:$result);
  let assemblyFormat = "attr-dict";
}

def Onnx_YieldOp : Op<Onnx_Dialect, "yield", [Pure, Terminator]> {
  let summary = "The outputs of a node's graph";
  let arguments = (ins Variadic<AnyType>:$outputs);
  let assemblyFormat = "attr-dict ($outputs^ `:` type($outputs))?";
}

#endif
