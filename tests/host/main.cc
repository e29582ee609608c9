#include "host/scenario.h"

int main(int argc, char** argv) { return host::RunScenario(argc, argv); }
