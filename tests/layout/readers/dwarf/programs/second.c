#include "point.h"

struct hidden { double secret; };
struct twin { int weight; char code; };

struct hidden hidden;
struct twin twin;
marker second_marker;
int elsewhere;
