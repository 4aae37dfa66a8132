// OpenCL through its C++ bindings, with the kernel in a file.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <cstdio>
#include <fstream>

int main() {
    std::ifstream file("square.cl");
    cl::Program program(std::string(std::istreambuf_iterator<char>(file), {}), true);
    std::vector<int> numbers{1, 2, 3, 4};
    cl::Buffer data(numbers.begin(), numbers.end(), false);
    cl::KernelFunctor<cl::Buffer> square(program, "square");
    square(cl::EnqueueArgs(cl::NDRange(4)), data);
    square(cl::EnqueueArgs(cl::NDRange(4)), data).wait();
    cl::copy(data, numbers.begin(), numbers.end());
    std::printf("%d\n", numbers[3]);
}
