//! Nodes on which someone else hands out the same GPUs.

use super::*;

#[test]
fn gpus_are_withheld_while_a_device_plugin_offers_them_or_pods_hold_its() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "plugin", json!({}))?;
    let plane = node.plane;
    let advertise = |resources: Value| {
        let patch = json!({"status": {"capacity": resources}}).to_string();
        plane.kubectl(&[
            "patch",
            "node/plugin",
            "--subresource=status",
            "--patch",
            &patch,
        ])
    };
    advertise(json!({"amd.com/gpu": "1", "nvidia.com/hostdev": "8"}))?;
    node.host.agent.start()?;
    node.wait_for_gpus("81 82 83")?;

    advertise(json!({"nvidia.com/gpu": "3"}))?;
    node.wait_for_gpus("")?;
    plane.wait_for_event("plugin", "since a device plugin offers nvidia.com/gpu")?;
    let container =
        json!({"name": "main", "image": "none", "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "old", "namespace": "plugin"},
        "spec": {"nodeName": "plugin", "containers": [container]}});
    plane.apply(&pod.to_string())?;
    advertise(json!({"nvidia.com/gpu": "0"}))?;
    plane.wait_for_event("plugin", "since pods still hold nvidia.com/gpu")?;
    node.wait_for_gpus("")?;

    plane.kubectl(&["-n", "plugin", "delete", "pod/old", "--force"])?;
    node.wait_for_gpus("81 82 83")
}

#[test]
fn gpus_are_withheld_while_another_dra_driver_offers_them_or_pods_hold_its() -> Result<()> {
    let mut node = GpuNode::new(&CLUSTER, "two-drivers", json!({}))?;
    let plane = node.plane;
    let publish = |driver: &str, bus_id: &str| {
        let device = json!({"name": "gpu-0", "attributes": {"resource.kubernetes.io/pciBusID": {"string": bus_id}}});
        let pool = json!({"name": "two-drivers", "generation": 1, "resourceSliceCount": 1});
        let slice = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": format!("two-drivers-{driver}")},
            "spec": {"driver": driver, "nodeName": "two-drivers", "pool": pool, "devices": [device]}});
        plane.apply(&slice.to_string())
    };
    publish("nics.example.com", "0000:90:00.0")?;
    publish("vfio.example.com", GPUS[1])?;
    node.host.agent.start()?;
    node.wait_for_gpus("81 83")?;

    publish("gpu.nvidia.com", GPUS[0])?;
    node.wait_for_gpus("")?;
    plane.wait_for_event(node.name, "since the DRA driver gpu.nvidia.com offers them")?;
    let class = json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "the-other-drivers"},
        "spec": {"selectors": [{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]}});
    plane.apply(&class.to_string())?;
    node.submit("old", json!({"deviceClassName": "the-other-drivers"}))?;
    node.wait_until_bound("old")?;
    plane.kubectl(&[
        "delete",
        "resourceslice",
        "two-drivers-gpu.nvidia.com",
        "two-drivers-vfio.example.com",
    ])?;
    plane.wait_for_event(
        node.name,
        "pods still hold devices of the DRA driver gpu.nvidia.com",
    )?;
    node.host.agent.start()?;
    node.wait_for_gpus("")?;

    plane.kubectl(&["-n", node.name, "delete", "pod/old", "--force"])?;
    node.wait_for_gpus("81 82 83")
}
