// Ops that the host program runs to give size symbols their values, and to
// check them. They have no results: a symbol may be used, in any type, from its
// definition to the end of that region. So they count as effects, and no op
// moves up past one.

#ifndef FERRULE_SIZE_OPS
#define FERRULE_SIZE_OPS

include "mlir/IR/OpBase.td"

def Size_Dialect : Dialect {
  let name = "ferrule";
  let cppNamespace = "::ferrule";
}

def Sizes : Attr<CPred<"::llvm::isa<::ferrule::SizesAttr>($_self)">, "sizes"> {
  let storageType = "::ferrule::SizesAttr";
  let returnType = storageType;
  let convertFromStorage = "$_self";
}

class HostSizeOp<string mnemonic> : Op<Size_Dialect, mnemonic> {
  let hasVerifier = 1;
}

def ReadSizeOp : HostSizeOp<"read_size"> {
  let summary = "Defines a symbol as one element of a tensor";
  let description = [{
    If the element is outside the symbol's bounds, the call fails with `message`
    and the element.
  }];
  let arguments = (ins Sizes:$symbol, RankedTensorOf<[I64]>:$integers,
                       I64Attr:$position, StrAttr:$message);
  let assemblyFormat = [{
    $symbol `=` $integers `[` $position `]` `else` $message attr-dict `:` type($integers)
  }];
}

def DefineSizeOp : HostSizeOp<"define_size"> {
  let summary = "Defines a symbol as `test >= 0 ? a : b`, given in that order";
  let description = [{
    A symbol that every branch of an `if` or a `case` defines is still defined
    after it.
  }];
  let arguments = (ins Sizes:$symbol, Sizes:$choice);
  let assemblyFormat = "$symbol `=` $choice attr-dict";
}

def NextSizeOp : HostSizeOp<"next_size"> {
  let summary = "In the body of a loop: what a symbol becomes when the turn ends";
  let description = "The symbol is defined before the loop, and sizes its state.";
  let arguments = (ins Sizes:$symbol, Sizes:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict";
}

def RequireOp : HostSizeOp<"require"> {
  let summary = "Fails the call unless the first of `sizes` is at least 0, or is 0";
  let description = "The other sizes stand between the pieces of `message`.";
  let arguments = (ins Sizes:$sizes, UnitAttr:$zero, StrArrayAttr:$message);
  let assemblyFormat = "(`zero` $zero^)? $sizes `else` $message attr-dict";
}

#endif
