// This compiles as it stands, and must not with any one of the macros defined.
#include "opreg/registry.h"

int UseTypedKeys(opreg::Registry& registry, opreg::Transaction& tx, const opreg::Op* op) {
  constexpr opreg::AttrKey<int> kCost{"cost"};
  constexpr opreg::TableKey<bool> kFlags{"flag"};
  tx.op("add").set_attr(kCost, 1);
  tx.group("cheap").set_attr(kCost, 1);
  tx.define(kFlags, "fast", true);
#if defined(TEXT_FOR_INT)
  tx.op("add").set_attr(kCost, "one");
#elif defined(REAL_FOR_INT)
  tx.op("add").set_attr(kCost, 1.5);
#elif defined(REAL_IN_GROUP)
  tx.group("cheap").set_attr(kCost, 1.5, 2);
#elif defined(TEXT_FOR_BOOL)
  tx.define(kFlags, "fast", "no");
#elif defined(OTHER_MAP)
  registry.GetAttr<float>(kCost);
#endif
  return registry.GetAttr(kCost)[op];
}
