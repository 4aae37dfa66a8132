// Squares each element in place.
__kernel void square(__global int *a) {
    a[get_global_id(0)] *= a[get_global_id(0)];
}
