//! The kinds of object that the index holds.

use crate::model::scaler::ScalerKind;
use crate::model::workload::WorkloadKind;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    ClusterConfig,
    Switch,
    KnativeConfig,
    AutoscalingPolicy,
    RecommendationPolicy,
    MetricProfile,
    Node,
    Namespace,
    LimitRange,
    Quota,
    Scaler(ScalerKind),
    Vpa,
    Claim,
    Owner(WorkloadKind),
    Recommendation,
    Sizing,
    Pod,
}

impl Kind {
    /// Lists every kind but the custom workload kinds, which are read only once something names them.
    pub fn all() -> impl Iterator<Item = Self> {
        use Kind::*;
        let of_cluster = [
            ClusterConfig,
            Switch,
            KnativeConfig,
            AutoscalingPolicy,
            RecommendationPolicy,
            MetricProfile,
            Node,
            Namespace,
        ];
        let scalers = [Scaler(ScalerKind::HorizontalPodAutoscaler), Scaler(ScalerKind::ScaledObject), Vpa];
        let others = [LimitRange, Quota, Claim, Recommendation, Sizing, Pod];
        let owners = WorkloadKind::KNOWN.into_iter().filter(|kind| *kind != WorkloadKind::Group).map(Owner);
        of_cluster.into_iter().chain(scalers).chain(others).chain(owners)
    }

    pub fn has_namespace(&self) -> bool {
        !matches!(
            self,
            Self::AutoscalingPolicy | Self::RecommendationPolicy | Self::MetricProfile | Self::Node | Self::Namespace
        )
    }

    /// Whether the kind is another project's CRD, which may be installed later or never.
    pub fn is_optional(&self) -> bool {
        match self {
            Self::Owner(kind) => !kind.is_built_in(),
            kind => matches!(kind, Self::Vpa | Self::Scaler(ScalerKind::ScaledObject)),
        }
    }

    pub fn api_version(&self) -> &str {
        match self {
            Self::Owner(kind) => kind.api_version(),
            Self::AutoscalingPolicy
            | Self::RecommendationPolicy
            | Self::MetricProfile
            | Self::Recommendation
            | Self::Sizing => "snug.dev/v1",
            Self::Scaler(ScalerKind::HorizontalPodAutoscaler) => "autoscaling/v2",
            Self::Scaler(ScalerKind::ScaledObject) => "keda.sh/v1alpha1",
            Self::Vpa => "autoscaling.k8s.io/v1",
            _ => "v1",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Owner(kind) => kind.name(),
            kind => kind.label(),
        }
    }

    /// The kind's name, or `Other` for a custom kind, so that users' objects cannot add series to a metric.
    pub fn label(&self) -> &'static str {
        match self {
            Self::ClusterConfig | Self::Switch | Self::KnativeConfig => "ConfigMap",
            Self::AutoscalingPolicy => "AutoscalingPolicy",
            Self::RecommendationPolicy => "RecommendationPolicy",
            Self::MetricProfile => "MetricProfile",
            Self::Node => "Node",
            Self::Namespace => "Namespace",
            Self::LimitRange => "LimitRange",
            Self::Quota => "ResourceQuota",
            Self::Scaler(kind) => kind.into(),
            Self::Vpa => "VerticalPodAutoscaler",
            Self::Claim => "PersistentVolumeClaim",
            Self::Owner(kind) => kind.into(),
            Self::Recommendation => "Recommendation",
            Self::Sizing => "Sizing",
            Self::Pod => "Pod",
        }
    }
}
