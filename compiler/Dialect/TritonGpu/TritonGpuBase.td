#ifndef FERRULE_TRITON_GPU_BASE
#define FERRULE_TRITON_GPU_BASE

include "compiler/Dialect/Triton/TritonBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"

def Ttg_Dialect : Dialect {
  let name = "ttg";
  let summary = "What TTGIR adds to Triton's kernels: layouts and shared memory";
  let cppNamespace = "::ferrule::ttg";
  let dependentDialects = ["::ferrule::tt::TtDialect"];
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser, ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute, ::mlir::DialectAsmPrinter &printer) const override;
  }];
}

def Ttg_LayoutAttr : AttrDef<Ttg_Dialect, "Layout"> {
  let attrName = "ttg.layout";
  let summary = "Any of Triton's layouts and memory spaces";
  let description = [{
    They are all spelled `#ttg.kind<{name = value, ...}>`. The fields are kept
    in order, and are not interpreted.
  }];
  let parameters = (ins "::mlir::StringAttr":$kind, "::mlir::ArrayAttr":$names, "::mlir::ArrayAttr":$values);
  let extraClassDeclaration = [{
    /// Null if there is no such field.
    ::mlir::Attribute lookup(::llvm::StringRef name) const;
  }];
}

def Ttg_TokenType : TypeDef<Ttg_Dialect, "Token"> {
  let mnemonic = "async.token";
  let summary = "token";
}

def Ttg_MemoryType : TypeDef<Ttg_Dialect, "Memory", [ShapedTypeInterface]> {
  let mnemonic = "memdesc";
  let summary = "tile in shared memory";
  let description = "A part of an allocation also has the shape of the `whole`.";
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType,
                        "::mlir::Attribute":$layout, "::mlir::Attribute":$space, "bool":$isMutable,
                        ArrayRefParameter<"int64_t">:$whole);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    bool hasRank() const { return true; }
    ::mlir::ShapedType cloneWith(std::optional<::llvm::ArrayRef<int64_t>> shape, ::mlir::Type element) const {
      return get(getContext(), shape.value_or(getShape()), element, getLayout(), getSpace(), getIsMutable(),
                 getWhole());
    }
  }];
}

class Ttg_AnyOp<Dialect dialect, string mnemonic, list<Trait> traits, dag operands, dag outputs, string format>
    : Op<dialect, mnemonic, traits> {
  let arguments = operands;
  let results = outputs;
  let assemblyFormat = format;
}

#endif
