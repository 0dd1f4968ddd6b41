# Gives the sites a GPU. It needs the NVIDIA Container Toolkit.
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  trade: *gpu
  office: *gpu
  evening: *gpu
  plant: *gpu
  shop: *gpu
