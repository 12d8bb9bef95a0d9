/* The same box in C: cc -O2 -o box examples/box.c */
#include <stdio.h>
#define X(i) (line[i] == '1')

int main(void) {
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        printf("%d%d\n", (X(0) && X(3)) != X(17), X(5) || (X(6) && !X(39)));
        fflush(stdout);
    }
}
