/* The interface between a compiled program and the runtime. It is internal:
 * applications use ferrule.h. Stored executables depend on it, so the table
 * only ever grows at its end. */

#ifndef FERRULE_PROGRAM_H
#define FERRULE_PROGRAM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRULE_MOST_BRANCHES 4

/* The state of one call. */
typedef struct FerruleCall FerruleCall;

/* Every operand is one word: a size, or an address on the program's device. */
typedef int64_t FerruleWord;

/* Runs tasks [begin, end). `scratch` belongs to the calling thread, is aligned
 * to 64 bytes and holds nothing on entry. */
typedef void (*FerruleCpuKernel)(const FerruleWord *arguments, int64_t begin,
                                 int64_t end, void *scratch);

/* A failure is recorded in the call. After one, every function here does
 * nothing and returns 0, so a program needs no checks of its own.
 *
 * Inputs, outputs and weights are dense and row-major. On a GPU they are
 * aligned to 16 bytes, and on a CPU to their element. The blocks that
 * `constants`, `persistent` and `arena` give are aligned to 256 bytes. */
typedef struct FerruleRuntimeTable {
  /* NOLINTBEGIN(readability-identifier-naming) */
  /* The address of an input, and one of its dimensions. */
  FerruleWord (*input)(FerruleCall *, FerruleWord index);
  FerruleWord (*input_size)(FerruleCall *, FerruleWord index, FerruleWord axis);
  /* Provides an output of that shape, and gives its address. For an output
   * that an input is donated to, this may be that input's address. */
  FerruleWord (*output)(FerruleCall *, FerruleWord index,
                        const FerruleWord *shape);
  /* The address of a weight, counted as in the manifest. */
  FerruleWord (*weight)(FerruleCall *, FerruleWord index);
  /* The address of the executable's constants. */
  FerruleWord (*constants)(FerruleCall *);
  /* The block that `initialize` fills and calls only read. */
  FerruleWord (*persistent)(FerruleCall *);
  /* This call's temporary memory. A function asks once, before any launch. */
  FerruleWord (*arena)(FerruleCall *, FerruleWord bytes);
  /* Runs tasks [0, tasks) of a FerruleCpuKernel, and waits for them. `work`
   * estimates the cycles of all the tasks, to decide on waking threads. */
  FerruleWord (*launch_cpu)(FerruleCall *, FerruleWord kernel,
                            FerruleWord tasks, FerruleWord work,
                            FerruleWord scratch_bytes,
                            const FerruleWord *arguments);
  /* Enqueues a GPU kernel, counted as in the manifest, on a row of blocks. Zero
   * blocks do nothing. */
  FerruleWord (*launch_gpu)(FerruleCall *, FerruleWord kernel,
                            FerruleWord blocks, const FerruleWord *arguments);
  /* Enqueues a library operation on the addresses of its tensors, and returns
   * 1. Returns 0 if no library takes it: the program then runs its fallback. */
  FerruleWord (*launch_library)(FerruleCall *, FerruleWord operation,
                                const FerruleWord *addresses);
  /* Copies, in order with the launches. Equal addresses do nothing. */
  FerruleWord (*copy)(FerruleCall *, FerruleWord to, FerruleWord from,
                      FerruleWord bytes);
  /* Waits for the work so far, then reads a signed integer of 1, 2, 4 or 8
   * bytes. Control flow is decided by this. */
  FerruleWord (*read)(FerruleCall *, FerruleWord address, FerruleWord bytes);
  /* Runs the handler of a custom call, counted as in the manifest, in order
   * with the launches. For each operand and then each result, `tensors` has its
   * address and then its dimensions. */
  FerruleWord (*custom_call)(FerruleCall *, FerruleWord index,
                             const FerruleWord *tensors);
  /* Whether to run a loop's body, given the address of its condition, one byte,
   * and the number of turns so far. The loop must do nothing but launch, copy
   * and run such loops, the same in every turn: a GPU records one turn, and
   * repeats it by itself. */
  FerruleWord (*test_loop)(FerruleCall *, FerruleWord flag, FerruleWord turn);
  /* Fails the call, unless `holds`, with a size error that is counted as in the
   * manifest and quotes `values`. */
  FerruleWord (*require)(FerruleCall *, FerruleWord holds, FerruleWord error,
                         const FerruleWord *values);
  /* The address of a numbered block of at least `bytes`, for a tensor whose
   * size was not known when the call began. A block that has to grow moves, and
   * loses its content. */
  FerruleWord (*block)(FerruleCall *, FerruleWord index, FerruleWord bytes);
  /* Sets and gets a numbered variable: a size that control flow changes. */
  FerruleWord (*remember)(FerruleCall *, FerruleWord index, FerruleWord value);
  FerruleWord (*recall)(FerruleCall *, FerruleWord index);
  /* Puts the launches that follow on a branch of a fork, from 1 to
   * FERRULE_MOST_BRANCHES. Branches may run side by side, so none may touch
   * what another writes. 0 ends the fork: what follows waits for them all. */
  FerruleWord (*branch)(FerruleCall *, FerruleWord number);
  /* The address of a stand-in for some memory, with guard bytes round it. It
   * starts as a copy if it is `read`. */
  FerruleWord (*add_guards)(FerruleCall *, FerruleWord address,
                            FerruleWord bytes, FerruleWord read,
                            FerruleWord written);
  /* Copies back the stand-ins that are `written`, and drops them all. Gives the
   * number, from 1, of the first whose guards have changed, or else 0. */
  FerruleWord (*remove_guards)(FerruleCall *);
  /* NOLINTEND(readability-identifier-naming) */
} FerruleRuntimeTable;

/* `initialize`, and each entry point. */
typedef void (*FerruleProgramFunction)(const FerruleRuntimeTable *,
                                       FerruleCall *);

#ifdef __cplusplus
}
#endif

#endif
