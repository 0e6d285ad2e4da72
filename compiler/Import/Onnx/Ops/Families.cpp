#include "compiler/Import/Onnx/Ops/Families.h"

void ferrule::onnx::addComputeOperators(Operators &operators) {
  for (auto *add : {addActivations,     addAttention,
                    addCasts,           addConvolutions,
                    addElementwise,     addIndexing,
                    addLayout,          addLosses,
                    addMatrices,        addMicrosoftAttention,
                    addMicrosoftLayers, addMicrosoftQuantization,
                    addNormalization,   addPooling,
                    addQuantization,    addRandom,
                    addRecurrent,       addReductions,
                    addResize,          addSampling,
                    addSignal})
    add(operators);
}
