//! numaloom's Kubernetes objects: the devices it publishes and the claims it reads.
