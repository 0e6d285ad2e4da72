// The parts of the CUDA device that need no GPU.

#include "runtime/cuda/Gemm.h"
#include "runtime/cuda/GraphCache.h"
#include "runtime/cuda/Kernel.h"
#include "runtime/cuda/Library.h"
#include "tests/unit/runtime/Testing.h"

#include <gtest/gtest.h>

#include <random>

namespace ferrule::runtime::cuda {
namespace {

using Sizes = std::vector<int64_t>;

std::string errorOf(auto action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "";
}

/// Drives a GraphCache with graphs that only count what is asked of them.
class GraphCacheTest : public testing::Test {
protected:
  struct FakeGraph {
    const std::vector<Word> &words() const { return current; }
    bool update(const Recording &recording) {
      ++test.updates;
      current = test.canUpdate ? recording.words : std::vector<Word>();
      return test.canUpdate;
    }

    GraphCacheTest &test;
    std::vector<Word> current;
  };
  using Cache = GraphCache<FakeGraph>;

  /// Returns whether a graph ran the call.
  bool call(Word address, size_t kernel = 0) {
    Recording recording;
    recording.add(Launch::Kind::Kernel, kernel, {1, address});
    FakeGraph *graph = cache.find(recording, [&] {
      ++builds;
      return canBuild ? std::make_unique<FakeGraph>(
                            FakeGraph{*this, recording.words})
                      : nullptr;
    });
    EXPECT_TRUE(!graph || graph->words() == recording.words);
    return graph != nullptr;
  }

  void rotate(Word first, Word count, int rounds) {
    for (Word i = 0; i < rounds * count; ++i)
      call(first + i % count);
  }

  Cache cache;
  size_t builds = 0, updates = 0;
  bool canBuild = true, canUpdate = true;
};

TEST_F(GraphCacheTest, BuildsOnTheSecondCall) {
  EXPECT_FALSE(call(1));
  EXPECT_TRUE(call(1));
  EXPECT_TRUE(call(1));
  EXPECT_EQ(builds, 1U);
  EXPECT_EQ(updates, 0U);
}

TEST_F(GraphCacheTest, NewAddressesUpdateOneCopy) {
  rotate(0, 100, 1);
  EXPECT_EQ(builds, 1U);
  EXPECT_EQ(updates, 98U);
}

TEST_F(GraphCacheTest, RotatingBuffersSoonNeedNoUpdate) {
  for (Word first : {0, 100, 200}) {
    rotate(first, Cache::maxCopies, 3);
    updates = 0;
    rotate(first, Cache::maxCopies, 5);
    EXPECT_EQ(updates, 0U);
    EXPECT_EQ(builds, Cache::maxCopies);
  }
}

TEST_F(GraphCacheTest, DoesNotRetryWhatCannotBeCaptured) {
  canBuild = false;
  for (Word i = 0; i < 10; ++i)
    EXPECT_FALSE(call(i % 2));
  EXPECT_EQ(builds, 1U);
}

TEST_F(GraphCacheTest, WithoutUpdatesBuildsOnlyForWordsThatRecur) {
  canUpdate = false;
  rotate(0, 100, 1);
  EXPECT_EQ(builds, 1U);
  EXPECT_EQ(updates, 1U);
  EXPECT_FALSE(call(500));
  EXPECT_TRUE(call(500));
}

TEST_F(GraphCacheTest, ForgetsTheStalestStructure) {
  for (size_t kernel = 0; kernel <= Cache::maxStructures; ++kernel)
    call(1, kernel);
  EXPECT_TRUE(call(1, 1));
  EXPECT_FALSE(call(1, 0));
}

TEST_F(GraphCacheTest, AlwaysGivesAGraphWithTheCallsWords) {
  std::mt19937 random(1);
  size_t replayed = 0;
  for (int i = 0; i < 3000; ++i)
    replayed += call(random() % 20, random() % 3);
  EXPECT_EQ(replayed, 3000U - 3);
  EXPECT_LE(builds, 3 * Cache::maxCopies);
}

LibraryTensor tensor(std::string role, Sizes shape, Sizes strides) {
  return {std::move(role), format::findElementType("bf16"), std::move(shape),
          std::move(strides)};
}

LibraryOperation matmul() {
  return {.kind = "matmul",
          .tensors = {tensor("lhs", {1, 2, 3}, {6, 3, 1}),
                      tensor("rhs", {1, 3, 4}, {12, 4, 1}),
                      tensor("result", {1, 2, 4}, {8, 4, 1})}};
}

/// The offset that BLAS reads for an element of op(matrix).
int64_t offsetOf(const Gemm::Matrix &matrix, int64_t batch, int64_t row,
                 int64_t column) {
  if (matrix.transposed)
    std::swap(row, column);
  EXPECT_TRUE(row < matrix.rows && column < matrix.columns);
  return batch * matrix.batchStride + row + column * matrix.leading;
}

TEST(GemmTest, AddressesTheSameElementsInEveryLayout) {
  std::mt19937 random(2);
  auto below = [&](int64_t limit) -> int64_t { return random() % limit; };
  for (int trial = 0; trial < 300; ++trial) {
    int64_t b = 1 + below(2), m = 1 + below(3), n = 1 + below(3),
            k = 1 + below(3);
    auto matrix = [&](const char *role, int64_t rows, int64_t columns) {
      int64_t padding = below(2);
      return tensor(role, {b, rows, columns},
                    below(2) ? Sizes{50, columns + padding, 1}
                             : Sizes{50, 1, rows + padding});
    };
    LibraryOperation operation{.kind = "matmul",
                               .tensors = {matrix("lhs", m, k),
                                           matrix("rhs", k, n),
                                           matrix("result", m, n)}};
    std::optional<Gemm> gemm = Gemm::from(operation);
    ASSERT_TRUE(gemm) << describe(operation);
    EXPECT_FALSE(gemm->d.transposed);
    bool swapped = gemm->a.tensor->role == "rhs";
    for (const Gemm::Matrix &view : {gemm->a, gemm->b, gemm->d}) {
      const LibraryTensor &source = *view.tensor;
      int64_t i = below(b), row = below(source.shape[1]),
              column = below(source.shape[2]);
      EXPECT_EQ(swapped ? offsetOf(view, i, column, row)
                        : offsetOf(view, i, row, column),
                i * source.strides[0] + row * source.strides[1] +
                    column * source.strides[2])
          << describe(operation);
    }
  }
}

TEST(GemmTest, DeclinesWhatBlasCannotAddress) {
  LibraryOperation strided = matmul();
  strided.tensors[0].strides = {12, 6, 2};
  EXPECT_FALSE(Gemm::from(strided));

  LibraryOperation biased = matmul();
  biased.tensors.push_back(tensor("bias", {4}, {1}));
  EXPECT_TRUE(Gemm::from(biased));
  biased.tensors[2].strides = {8, 1, 2};
  EXPECT_FALSE(Gemm::from(biased));
}

TEST(LibraryTest, DeclinesMalformedOperations) {
  EXPECT_TRUE(isWellFormed(matmul()));
  auto declines = [](auto change) {
    LibraryOperation operation = matmul();
    change(operation);
    return !isWellFormed(operation) && !planOperation(Gpu(), operation);
  };
  EXPECT_TRUE(declines([](auto &op) { op.kind = "sort"; }));
  EXPECT_TRUE(declines([](auto &op) { op.tensors.pop_back(); }));
  EXPECT_TRUE(declines([](auto &op) { op.tensors[0].shape[1] = 0; }));
  EXPECT_TRUE(
      declines([](auto &op) { op.tensors[0] = tensor("lhs", {2}, {1}); }));
  EXPECT_TRUE(declines(
      [](auto &op) { op.tensors.push_back(tensor("scale", {4}, {1})); }));
}

TEST(LibraryTest, OperationsThatDifferNeverShareAPlan) {
  auto differs = [](const char *kind, auto change) {
    LibraryOperation before = matmul();
    before.kind = kind;
    LibraryOperation after = before;
    change(after);
    return describe(before) != describe(after);
  };
  EXPECT_TRUE(differs("matmul", [](auto &op) { op.activation = "relu"; }));
  EXPECT_TRUE(differs("matmul", [](auto &op) { ++op.tensors[0].strides[1]; }));
  EXPECT_TRUE(differs("convolution", [](auto &op) { ++op.strides[1]; }));
  EXPECT_TRUE(differs("convolution", [](auto &op) { ++op.dilations[0]; }));
  EXPECT_TRUE(differs("convolution", [](auto &op) { ++op.paddingLow[0]; }));
  EXPECT_TRUE(differs("convolution", [](auto &op) { ++op.paddingHigh[1]; }));
  EXPECT_TRUE(differs("attention", [](auto &op) { op.scale += 1e-7; }));
  EXPECT_TRUE(differs("attention", [](auto &op) { op.causal = true; }));
}

TEST(KernelTest, ChecksTheArchitecture) {
  auto error = [](const char *architecture, int capability) {
    return errorOf([&] { checkArchitecture(architecture, capability); });
  };
  EXPECT_EQ(error("sm_80", 90), "");
  EXPECT_EQ(error("sm_90a", 90), "");
  EXPECT_EQ(error("sm_90", 86),
            "the executable needs an sm_90 GPU or later, but this one is "
            "sm_86; compile it with --target=cuda:sm_86");
  EXPECT_NE(error("sm_90a", 100), "");
  EXPECT_NE(error("x86-64", 90), "");
}

Manifest withTensorMap(const std::string &fields) {
  return Manifest::parse(
      R"({"device": "cuda", "entry_points": [], "gpu_kernels": [{"name": "k",
          "words": 2, "threads": 128, "cluster": 2, "tensor_maps": [
          {"sizes": [768, 128], "box": [64, 8], )" +
      fields + "}]}]}");
}

TEST(KernelTest, ReadsTensorMaps) {
  GpuKernel kernel = withTensorMap(R"("word": 1, "element_bytes": 2,
      "stride_bytes": [{"word": 0}], "offset_bytes": 32, "swizzle": 128)")
                         .gpuKernels[0];
  EXPECT_EQ(kernel.cluster, 2);
  ASSERT_EQ(kernel.tensorMaps.size(), 1U);
  EXPECT_EQ(kernel.tensorMaps[0].offsetBytes.number, 32);
  EXPECT_EQ(kernel.tensorMaps[0].swizzle, 128);
  EXPECT_EQ(kernel.tensorMaps[0].strideBytes[0].word, 0);

  for (const char *fields :
       {R"("word": 2, "element_bytes": 2, "stride_bytes": [1536])",
        R"("word": 0, "element_bytes": 2, "stride_bytes": [{"word": 2}])",
        R"("word": 0, "element_bytes": 3, "stride_bytes": [1536])",
        R"("word": 0, "element_bytes": 2, "stride_bytes": [])",
        R"("word": 0, "element_bytes": 2, "stride_bytes": [16], "swizzle": 8)"})
    EXPECT_THROW(withTensorMap(fields), Error) << fields;
}

TEST(DeviceTest, SaysWhyAGpuIsUnavailable) {
  EXPECT_TRUE(errorOf([] {
                cudaDevice(1 << 20);
              }).starts_with("CUDA needs an NVIDIA GPU, but "));
}

TEST(LoaderTest, FindsALibraryInAWheel) {
  test::TemporaryFolder site;
  std::string file = site.write("nvidia/cu13/lib/libwheel.so.1",
                                test::contentOf(TEST_PROGRAMS));
  EXPECT_FALSE(SharedLibrary::find({"libwheel.so.1"}));
  addLibraryFolder(site.path);
  SharedLibrary library =
      SharedLibrary::find({"libwheel.so.2", "libwheel.so.1"});
  EXPECT_EQ(library.path(), file);
  void (*function)() = nullptr;
  EXPECT_FALSE(library.bind(function, "absent"));
}

} // namespace
} // namespace ferrule::runtime::cuda
