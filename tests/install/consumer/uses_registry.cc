#include <opreg/register.h>

#include <cstdio>

constexpr opreg::AttrKey<int> kCost{"cost"};
OPREG_REGISTER_OP(add).add_alias("plus").set_attr(kCost, 7);

int main() { std::printf("%d\n", opreg::Op::GetAttr(kCost)[opreg::Op::Get("plus")]); }
