// Where the registry keeps an operator's fields. Only opreg's own headers need this one.
#ifndef OPREG_OP_FIELDS_H_
#define OPREG_OP_FIELDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "opreg/transaction.h"

namespace opreg::internal {

// The fields of an operator are attributes whose last write wins.
inline constexpr std::string_view kFieldPrefix = "field:";
inline constexpr AttrKey<std::string> kDescription{"field:description"};
inline constexpr AttrKey<std::vector<Argument>> kArguments{"field:arguments"};
inline constexpr AttrKey<uint32_t> kNumInputs{"field:num_inputs"};
inline constexpr AttrKey<uint32_t> kNumOutputs{"field:num_outputs"};
inline constexpr AttrKey<FCount> kCountInputs{"field:get_num_inputs"};
inline constexpr AttrKey<FCount> kCountOutputs{"field:get_num_outputs"};
inline constexpr AttrKey<uint32_t> kSupportLevel{"field:support_level"};
inline constexpr AttrKey<FAttrParser> kAttrParser{"field:attr_parser"};

}  // namespace opreg::internal

#endif  // OPREG_OP_FIELDS_H_
