#ifndef OPREG_RUNTIME_SUBGRAPH_H_
#define OPREG_RUNTIME_SUBGRAPH_H_

#include "compiler/bind_kernel.h"

namespace opreg {

// A SubgraphCompiler. It makes a segment that works in the scratch memory of the kernel around it.
std::shared_ptr<const CompiledSubgraph> CompileSubgraph(const Subgraph& subgraph,
                                                        const PassContext& context,
                                                        KernelSetup& setup,
                                                        std::vector<ConstantPtr>& constants);

}  // namespace opreg

#endif  // OPREG_RUNTIME_SUBGRAPH_H_
