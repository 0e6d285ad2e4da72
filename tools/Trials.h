// The process in which the tuner's candidates run: `ferrule-run
// --internal-trials FOLDER`. It is internal.
//
// Each line of its input asks for a race: "REFERENCE CANDIDATE ROUNDS", where
// the first two name executables FOLDER/NUMBER.fexe. It checks the candidate's
// answer and times both. Then it prints "refusal: WHY", or "answer: " and the
// three numbers of a `tuning::Measurement`.

#pragma once

#include <string>

namespace ferrule {

/// Returns when its input ends.
void serveTrials(const std::string &folder);

} // namespace ferrule
