//! The kubelet's calls, with their metrics and the wording of their errors.

use std::time::Instant;

use numaloom_daemon::describe;
use numaloom_kubelet::{ClaimRef, DraDriver, PreparedDevice};
use numaloom_placement::{ClaimId, Grant};

use super::prepare::{Claims, PrepareError};
use crate::store::device_ids;

impl DraDriver for Claims {
    async fn prepare(&self, claim: ClaimRef) -> Result<Vec<PreparedDevice>, String> {
        let id = claim_id(claim);
        let hold = self
            .observed("prepare", &id, Claims::prepare(self, &id))
            .await?;
        let device = |(index, grant): (usize, &Grant)| {
            let mut device = PreparedDevice::new(&self.node.options.node_name, &grant.device);
            device.requests = vec![grant.request.clone()];
            device.cdi_ids = device_ids(&hold, index, grant);
            device.share_id.clone_from(&grant.share_id);
            device
        };
        Ok(hold.grants.iter().enumerate().map(device).collect())
    }

    async fn unprepare(&self, claim: ClaimRef) -> Result<(), String> {
        let id = claim_id(claim);
        self.observed("unprepare", &id, Claims::unprepare(self, &id))
            .await
    }
}

impl Claims {
    async fn observed<T>(
        &self,
        call: &'static str,
        id: &ClaimId,
        work: impl Future<Output = Result<T, PrepareError>>,
    ) -> Result<T, String> {
        let began = Instant::now();
        let result = work.await;
        self.node
            .metrics
            .claim_call(call, result.is_ok(), began.elapsed());
        result.map_err(|error| {
            let message = format!(
                "cannot {call} claim {}: {}",
                id.to_string().escape_debug(),
                describe(&error)
            );
            tracing::warn!("{message}");
            message
        })
    }
}

fn claim_id(claim: ClaimRef) -> ClaimId {
    ClaimId {
        namespace: claim.namespace,
        name: claim.name,
        uid: claim.uid,
    }
}
