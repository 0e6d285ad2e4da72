// The families of ops that compute on tensors. Each is one file of this folder.

#pragma once

#include "compiler/Import/Onnx/Node.h"

namespace ferrule::onnx {

void addActivations(Operators &ops);
void addAttention(Operators &ops);
void addCasts(Operators &ops);
void addConvolutions(Operators &ops);
void addElementwise(Operators &ops);
void addIndexing(Operators &ops);
void addLayout(Operators &ops);
void addLosses(Operators &ops);
void addMatrices(Operators &ops);
void addMicrosoftAttention(Operators &ops);
void addMicrosoftLayers(Operators &ops);
void addMicrosoftQuantization(Operators &ops);
void addNormalization(Operators &ops);
void addPooling(Operators &ops);
void addQuantization(Operators &ops);
void addRandom(Operators &ops);
void addRecurrent(Operators &ops);
void addReductions(Operators &ops);
void addResize(Operators &ops);
void addSampling(Operators &ops);
void addSignal(Operators &ops);

} // namespace ferrule::onnx
