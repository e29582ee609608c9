/* The global registry from C: nnvm's functions, binary compatible with MXNet 1.9.1, and the
 * loading of plug-ins. Plain C99.
 *
 * Any function may be called from any thread at any time. Every function but NNGetLastError returns
 * 0, or -1 with a message for NNGetLastError. Handles and strings last until the process ends.
 * An array lasts until the same thread calls the same function again. */
#ifndef OPREG_C_REGISTRY_API_H_
#define OPREG_C_REGISTRY_API_H_

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include "opreg/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef unsigned int nn_uint;
typedef void* OpHandle; /* In C++, a const opreg::Op*. */

/* This thread's latest error, or "". Valid until this thread's next failure. */
OPREG_API const char* NNGetLastError(void);

/* All names, sorted, aliases included. */
OPREG_API int NNListAllOpNames(nn_uint* out_size, const char*** out_array);

/* All operators, in order of creation. */
OPREG_API int NNListUniqueOps(nn_uint* out_size, OpHandle** out_array);

/* Finds an operator by its name or an alias. */
OPREG_API int NNGetOpHandle(const char* op_name, OpHandle* op_out);

/* Describes an operator. The three arrays have *num_doc_args entries, for its inputs and
 * parameters. return_type may be NULL, and *return_type always becomes NULL. */
OPREG_API int NNGetOpInfo(OpHandle op, const char** real_name, const char** description,
                          nn_uint* num_doc_args, const char*** arg_names,
                          const char*** arg_type_infos, const char*** arg_descriptions,
                          const char** return_type);

/* Loads a plug-in, as LoadPlugin in opreg/plugin.h does. A failure changes nothing. */
OPREG_API int OpregLoadPlugin(const char* path);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif /* OPREG_C_REGISTRY_API_H_ */
