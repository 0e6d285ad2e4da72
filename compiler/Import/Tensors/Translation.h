// The state that the builders of one function share.

#pragma once

#include "compiler/Import/Tensors/KnownValues.h"
#include "mlir/IR/Diagnostics.h"

namespace ferrule::tensors {

/// While it lives it holds back the context's diagnostics: building goes on
/// after an error, and what follows from the first would only confuse.
class Translation {
public:
  explicit Translation(MLIRContext *context);
  /// Reports the first error. A named location starts its message.
  ~Translation();

  bool hasFailed() const { return error.has_value(); }

  /// Forgets, when it ends, what was learnt of values while it lived. One must
  /// enclose the building of each region.
  class Scope {
  public:
    explicit Scope(Translation &translation)
        : values(translation.values), outer(values.getReads()) {}
    ~Scope() { values.setReads(std::move(outer)); }

  private:
    KnownValues &values;
    KnownValues::Reads outer;
  };

  SizeBuilder sizes;
  KnownValues values{sizes};

private:
  MLIRContext *context;
  DiagnosticEngine::HandlerID handler;
  std::optional<std::string> error;
};

} // namespace ferrule::tensors
