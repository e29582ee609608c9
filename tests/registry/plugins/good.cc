#include <string>

#include "opreg/c_registry_api.h"
#include "opreg/plugin.h"
#include "opreg/register.h"

constexpr opreg::AttrKey<int> kCost{"cost"};

OPREG_REGISTER_OP(from_static).set_attr<std::string>("label", "static");
OPREG_REGISTER_OP_GROUP(plugged).set_attr(kCost, 3);

OPREG_PLUGIN(tx) {
  OpHandle op = nullptr;
  NNGetOpHandle("anything", &op);  // A plug-in may call the library that is loading it.
  tx.op("from_entry").include("plugged");
}
