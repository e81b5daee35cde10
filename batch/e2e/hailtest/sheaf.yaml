pools:
  - {name: standard, cores: 16, memory_per_core: 3840Mi, memory_class: standard, price_per_core_hour: 36}
  - {name: highmem, cores: 16, memory_per_core: 6656Mi, memory_class: highmem, price_per_core_hour: 48}
callbacks:
  allow: [127.0.0.1]
executor:
  kill_grace: 1s
  host_images: ["*"]
hail:
  regions: [here, there]
  worker: bench-1
  buckets: {scratch: buckets/scratch}
