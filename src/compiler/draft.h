// Most of compiling a plan is rewriting the graph, and most rewriting comes out the same at any
// batch size or image size. So its result is kept as a draft, from which a plan for another size
// starts by inferring the shapes again.
#ifndef OPREG_COMPILER_DRAFT_H_
#define OPREG_COMPILER_DRAFT_H_

#include <memory>

#include "opreg/pass.h"

namespace opreg {

// Gives the result of ApplyPlanPasses. `origin` stands for the graph and the context, but for the
// extents of the inputs. Returns the draft or null. It is found again while anyone holds it.
std::shared_ptr<const Graph> ApplyPlanPassesByDraft(Graph& graph, const PassContext& context,
                                                    Digest origin);

}  // namespace opreg

#endif  // OPREG_COMPILER_DRAFT_H_
