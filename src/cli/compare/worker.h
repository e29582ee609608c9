/* What `opreg compare` and opreg-worker say to each other, over the socket that is the worker's
 * standard input. A number is an int64_t, and "bytes" are a length and then so many.
 *
 * Each answer starts with a status. After kWorkerFailed come the bytes of a function's name and of
 * its error, and the worker ends. The first answer comes unasked: the library's version, and
 * whether it is opreg. */
#ifndef OPREG_CLI_COMPARE_WORKER_H_
#define OPREG_CLI_COMPARE_WORKER_H_

enum WorkerStatus { kWorkerSucceeded, kWorkerFailed };

enum WorkerCommand {
  /* The bytes of the symbol and of the parameters' path; the device's type and id; the numbers of
   * shapes, dtypes and names; the bytes of each name; and the bytes of MXPredCreateEx's three
   * arrays of numbers. Shapes and dtypes belong to the first names. */
  kWorkerCreate,
  /* The number of inputs, and for each its name, count and elements. The answer is the number of
   * outputs. Each is an answer of its own: a dtype, and the bytes of its extents and elements. */
  kWorkerRun,
  /* Repeats that run, for at most so many nanoseconds and times. The answer is the bytes of each
   * run's nanoseconds. */
  kWorkerTime
};

#endif /* OPREG_CLI_COMPARE_WORKER_H_ */
