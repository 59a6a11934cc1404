"""Every measurement of the manual: python -m benchmarks --help"""
