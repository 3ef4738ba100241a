name: offloader
description: Seals ledgers with the offloader sidecar, and reads them back from its tables
offloaderFactoryClass: offloader.plugin.SidecarOffloaderFactory
