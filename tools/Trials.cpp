#include "tools/Trials.h"

#include "ferrule/ferrule.hpp"
#include "tools/TrialData.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <iostream>
#include <map>
#include <optional>
#include <sstream>
#include <sys/prctl.h>
#include <sys/resource.h>

namespace ferrule {
namespace {

using Tensors = std::vector<Tensor>;

constexpr FerruleDevice host{FERRULE_CPU, 0};
/// A turn lasts this many microseconds, or one call if that is longer.
constexpr double turnTime = 1000;
/// A race ends early if the candidate is this much slower after a third.
constexpr double hopelessRatio = 1.3;

format::TensorView viewOf(const Tensor &onHost) {
  const format::ElementType *type = format::findElementType(onHost.type());
  return {type,
          onHost.shape(),
          {static_cast<char *>(onHost.data()),
           static_cast<size_t>(onHost.size() * type->bytes)}};
}

Tensor place(const FerruleTensorInfo &info, const std::string &bytes,
             FerruleDevice device) {
  return Tensor(info.type, bytes.data(), {info.shape, info.shape + info.rank})
      .copyTo(device);
}

int64_t countOf(const FerruleTensorInfo &info) {
  return Tensor(info.type, nullptr, {info.shape, info.shape + info.rank})
      .size();
}

/// What the true median is below, 97 times in 100: the place of the sample's
/// median has a standard deviation of half the root of its size.
double boundOnMedian(std::vector<double> sample) {
  std::ranges::sort(sample);
  auto count = static_cast<double>(sample.size());
  return sample[static_cast<size_t>(
      std::min(count / 2 + std::sqrt(count), count - 1))];
}

/// A reference with its operands and its answer, against which candidates race.
class Track {
public:
  Track(std::string folder, int number)
      : number(number), folder(std::move(folder)) {
    // Operands of one sign cancel nothing, so they are the second choice.
    for (bool positive : {false, true}) {
      reference.emplace(Model::loadFile(pathOf(number)));
      drawOperands(positive);
      prepare(*reference);
      answer = run(*reference);
      if (std::ranges::all_of(answer, isMostlyFinite, viewOf)) {
        calibrate();
        return;
      }
    }
    throw std::runtime_error("random operands give it no finite answer");
  }

  std::string race(int rival, int rounds) {
    std::optional<Model> own;
    if (rival != number)
      prepare(own.emplace(Model::loadFile(pathOf(rival))));
    const Model &candidate = own ? *own : *reference;
    checkAnswer(candidate);

    // A disturbance only ever slows a turn, so the best turns are compared.
    double usual = HUGE_VAL, best = HUGE_VAL;
    std::vector<double> ratios;
    while (std::ssize(ratios) < rounds) {
      // Neither is always the one that follows the other.
      bool leads = ratios.size() % 2 != 0;
      double time = turn(leads ? candidate : *reference),
             other = turn(leads ? *reference : candidate);
      if (!leads)
        std::swap(time, other);
      best = std::min(best, time);
      usual = std::min(usual, other);
      ratios.push_back(time / other);
      if (3 * std::ssize(ratios) > rounds && best > hopelessRatio * usual)
        break;
    }
    std::ostringstream text;
    text << usual << ' ' << best / usual << ' ' << boundOnMedian(ratios);
    return text.str();
  }

  const int number;

private:
  std::string pathOf(int which) const {
    return folder + "/" + std::to_string(which) + ".fexe";
  }

  void drawOperands(bool positive) {
    const FerruleModelInfo &info = reference->inspect();
    const FerruleEntryInfo &entry = info.entries[0];
    device = {info.device, 0};
    inputs.clear();
    uint64_t seed = 0;
    auto draw = [&](const FerruleTensorInfo &tensor) {
      const format::ElementType &type = *format::findElementType(tensor.type);
      // A product of one-byte floats is exact, and then rounded to 16 bits.
      allowFor(type.bytes == 1 && precisionOf(type) > 0
                   ? *format::findElementType("bf16")
                   : type);
      return place(tensor,
                   drawElements(type, countOf(tensor), ++seed, positive),
                   device);
    };
    for (const auto &tensor : std::span(entry.inputs, entry.input_count))
      inputs.push_back(draw(tensor));
    for (const auto &tensor : std::span(info.weights, info.weight_count))
      weights[tensor.name] = draw(tensor).with(FERRULE_BORROWED);
    for (const auto &tensor : std::span(entry.outputs, entry.output_count))
      allowFor(*format::findElementType(tensor.type));
  }

  /// Narrow floats are summed in f32 and rounded a few times, at places that
  /// differ. Wide ones are rounded at every step of a sum.
  void allowFor(const format::ElementType &type) {
    tolerance =
        std::max(tolerance, precisionOf(type) * (type.bytes > 2 ? 256 : 4));
  }

  void prepare(Model &model) const {
    const FerruleModelInfo &info = model.inspect();
    for (const auto &weight : std::span(info.weights, info.weight_count))
      model.bindWeight(weight.name, weights.at(weight.name));
    model.initialize();
  }

  /// The results start as junk, so that an element which is never written does
  /// not keep the last model's.
  Tensors run(const Model &model) {
    const FerruleEntryInfo &entry = reference->inspect().entries[0];
    outputs.clear();
    for (const auto &tensor : std::span(entry.outputs, entry.output_count)) {
      int64_t bytes =
          countOf(tensor) * format::findElementType(tensor.type)->bytes;
      outputs.push_back(place(tensor, std::string(bytes, '\x7f'), device));
    }
    model.call(0, inputs, outputs);
    Tensors copies;
    for (const Tensor &output : outputs)
      copies.push_back(output.copyTo(host));
    return copies;
  }

  void checkAnswer(const Model &model) {
    Tensors results = run(model);
    for (size_t i = 0; i < results.size(); ++i)
      if (std::string difference =
              findDifference(viewOf(results[i]), viewOf(answer[i]), tolerance);
          !difference.empty())
        throw std::runtime_error("its answer is wrong: " + difference);
  }

  /// The microseconds of a call. A GPU is waited for only after the last.
  double turn(const Model &model) {
    // A short call is first made once more, to bring its code and data back.
    if (calls > 1)
      model.call(0, inputs, outputs);
    auto start = std::chrono::steady_clock::now();
    for (int left = calls - 1; left >= 0; --left)
      model.call(0, inputs, outputs, {nullptr, /*asynchronous=*/left > 0});
    return std::chrono::duration<double, std::micro>(
               std::chrono::steady_clock::now() - start)
               .count() /
           calls;
  }

  void calibrate() {
    for (int attempt = 0; attempt < 3; ++attempt)
      calls = static_cast<int>(std::ceil(turnTime / turn(*reference)));
  }

  const std::string folder;
  FerruleDevice device{};
  Tensors inputs, outputs, answer;
  std::map<std::string, Tensor> weights;
  std::optional<Model> reference;
  double tolerance = 0;
  /// In a turn.
  int calls = 1;
};

} // namespace

void serveTrials(const std::string &folder) {
  // A crash is expected now and then, and a hang must not outlive the tuner.
  rlimit noCore{0, 0};
  setrlimit(RLIMIT_CORE, &noCore);
  prctl(PR_SET_PDEATHSIG, SIGKILL);

  std::optional<Track> track;
  for (int reference = 0, candidate = 0, rounds = 0;
       std::cin >> reference >> candidate >> rounds && rounds > 0;) {
    try {
      if (!track || track->number != reference)
        track.emplace(folder, reference);
      std::string answer = track->race(candidate, rounds);
      std::cout << "\nanswer: " << answer << '\n';
    } catch (const std::exception &error) {
      std::cout << "\nrefusal: " << error.what() << '\n';
    }
    std::cout.flush();
  }
}

} // namespace ferrule
