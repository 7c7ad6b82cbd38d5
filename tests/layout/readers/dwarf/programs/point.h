struct point { short x; long y; };
typedef struct { char tag; struct point at[2]; } marker;
struct hidden;
