/* Markers shared by the C and C++ headers. */
#ifndef OPREG_EXPORT_H_
#define OPREG_EXPORT_H_

/* Part of the library's binary interface. Everything else is hidden. */
#define OPREG_API __attribute__((visibility("default")))

/* Code that is compiled for the host and, by nvcc, for a GPU. */
#ifdef __CUDACC__
#define OPREG_HD __host__ __device__
#else
#define OPREG_HD
#endif

#endif /* OPREG_EXPORT_H_ */
