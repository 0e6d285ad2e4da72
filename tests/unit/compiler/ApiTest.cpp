// The public C++ headers: the compiler's, and the wrapper of the runtime.

#include "compiler/include/ferrule/compiler.h"
#include "compiler/include/ferrule/generator.h"
#include "compiler/include/ferrule/host.h"
#include "ferrule/ferrule.hpp"
#include "tests/unit/runtime/Testing.h"

#include "mlir/Parser/Parser.h"

using namespace ferrule::v1;

namespace {

using Floats = std::vector<float>;

constexpr std::string_view sum = R"(
func.func @main(%x: tensor<3xf32> {tf.aliasing_output = 0 : i32} loc("x"),
                %w: tensor<3xf32> loc("w")) -> tensor<3xf32> {
  %y = stablehlo.add %x, %w : tensor<3xf32>
  return %y : tensor<3xf32>
})";

Floats valuesOf(const Tensor &tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

template <typename Body> std::string errorFrom(Body body) {
  try {
    body();
  } catch (const Error &error) {
    return std::to_string(error.status) + ": " + error.what();
  }
  return "";
}

class CppApi : public ::testing::Test {
protected:
  Model load(const std::vector<std::string> &flags = {}) {
    compiled = compileMemory(sum, flags);
    EXPECT_TRUE(compiled) << compiled.messages;
    return Model::loadMemory(compiled.output.data(), compiled.output.size());
  }

  Compilation compiled;
  Floats numbers = {1, 2, 3};
  Tensor x{numbers.data(), {3}};
};

TEST_F(CppApi, NamesTypesAsMlirDoes) {
  EXPECT_STREQ(typeName<bool>(), "i1");
  EXPECT_STREQ(typeName<int8_t>(), "i8");
  EXPECT_STREQ(typeName<const uint16_t>(), "ui16");
  EXPECT_STREQ(typeName<long long>(), "i64");
  EXPECT_STREQ(typeName<std::complex<float>>(), "complex<f32>");
}

TEST_F(CppApi, ResultsOutliveTheModel) {
  Tensor y;
  {
    Model model = load();
    model.initialize();
    y = model({x, x})[0];
  }
  EXPECT_EQ(y.shape(), std::vector<int64_t>{3});
  EXPECT_EQ(valuesOf(y), (Floats{2, 4, 6}));
}

TEST_F(CppApi, WritesToTheCallersBuffer) {
  Model model = load();
  model.initialize();
  Floats place(3);
  std::vector<Tensor> outputs = {{place.data(), {3}}};
  model.call(model.findEntry("main"), {x, x}, outputs);
  EXPECT_EQ(place, (Floats{2, 4, 6}));
}

TEST_F(CppApi, KeepsTheMemoryOfADonatedResult) {
  Model model = load();
  model.initialize();
  Tensor total = x.copyTo({FERRULE_CPU});
  void *address = total.data();
  for (int turn = 0; turn < 3; ++turn)
    total = model({total.with(FERRULE_DONATED), x})[0];
  EXPECT_EQ(total.data(), address);
  // This would be given the same block, had it been released.
  EXPECT_NE(x.copyTo({FERRULE_CPU}).data(), address);
  EXPECT_EQ(valuesOf(total), (Floats{4, 8, 12}));
}

TEST_F(CppApi, KeepsAWeightUntilItIsRead) {
  ferrule::test::TemporaryFolder folder;
  std::string file = folder.write(
      "w.safetensors",
      ferrule::test::safetensors(
          R"({"w": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}})",
          ferrule::test::bytesOf(numbers)));
  Model model = load({"--weights=" + file});
  Floats tens = {10, 20, 30};
  model.bindWeight("w", Tensor(tens.data(), {3}).copyTo({FERRULE_CPU}));
  Tensor another = x.copyTo({FERRULE_CPU});
  model.initialize();
  EXPECT_EQ(valuesOf(model({another})[0]), (Floats{11, 22, 33}));
}

TEST_F(CppApi, ThrowsTheStatusAndTheMessage) {
  Model model = load();
  EXPECT_MENTIONS(errorFrom([&] { model({x, x}); }), "must be initialized");
  model.initialize();
  EXPECT_MENTIONS(errorFrom([&] { model({x, {numbers.data(), {2}}}); }),
                  "1: input 1 ('w') of 'main' must be f32[3]; got f32[2]");
  EXPECT_MENTIONS(errorFrom([&] { model({x, Tensor()}); }), "1: input 1");
  EXPECT_MENTIONS(errorFrom([&] { x.data<int>(); }), "holds f32, not i32");
  EXPECT_MENTIONS(errorFrom([&] { x.copyTo({7}); }), "1: a device must be");
  EXPECT_MENTIONS(errorFrom([] { Model::loadMemory("nonsense", 8); }), "2: ");
  EXPECT_MENTIONS(errorFrom([] { Model(nullptr)({}); }), "must not be null");
  EXPECT_MENTIONS(errorFrom([] { setThreadCount(-1); }), "1: the thread count");
}

TEST_F(CppApi, ReportsWhereAModelIsWrong) {
  Compilation result = compileMemory("func.func @main() {\n  oops\n}", {}, "m");
  EXPECT_FALSE(result);
  EXPECT_MENTIONS(result.messages, "m:2:3: error:");
  EXPECT_MENTIONS(compileMemory(sum, {"--llvm-flag=-stats"}).messages,
                  "only ferrule-compile");
}

TEST_F(CppApi, TheComponentsJoinUp) {
  mlir::MLIRContext context;
  loadDialects(context);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(sum, &context);
  ASSERT_TRUE(succeeded(generateKernels(*module)));
  auto kernels = compileKernels(*module);
  ASSERT_TRUE(succeeded(kernels));
  EXPECT_TRUE(kernels->at(0).code.starts_with("\177ELF"));
  ASSERT_TRUE(succeeded(buildHostProgram(*module)));
  auto bytes = emitHostProgram(*module);
  ASSERT_TRUE(succeeded(bytes));
  Model model = Model::loadMemory(bytes->data(), bytes->size());
  model.initialize();
  EXPECT_EQ(valuesOf(model({x, x})[0]), (Floats{2, 4, 6}));
}

TEST_F(CppApi, RefusesAHostProgramWithABrokenManifest) {
  mlir::MLIRContext context;
  loadDialects(context);
  for (
      std::string manifest :
      {"{}", "1", "{entry_points = [1]}", "{entry_points = [], weights = [{}]}",
       R"({entry_points = [{name = "f", symbol = "f", inputs = [], outputs = []}]})"}) {
    std::string message;
    mlir::ScopedDiagnosticHandler handler(
        &context, [&](mlir::Diagnostic &found) { message = found.str(); });
    auto module = mlir::parseSourceString<mlir::ModuleOp>(
        "module attributes {host.manifest = " + manifest + "} {}", &context);
    EXPECT_TRUE(failed(emitHostProgram(*module)));
    EXPECT_MENTIONS(message, "must list entry_points");
  }
}

} // namespace
