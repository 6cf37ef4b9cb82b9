# Runs a one-node Kubernetes in the box, from the box's folder. It writes the
# file "boxed", waits for "registry" to name one, and writes "ready" at last.
# usage: cluster.sh FOLDER_OF_PROGRAMS
set -eu
PATH=$1:$PATH dir=$PWD
export KUBECONFIG="$dir/inside"
for private in /var/lib /var/log /usr/libexec/kubernetes; do
	if [ -d $private ]; then mount -t tmpfs tmpfs $private; fi
done
# The kubelet writes these settings of the whole machine: it gets private files instead.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
ip link set lo up
ip link add cni0 type bridge
ip addr add 10.88.0.1/24 dev cni0
ip link set cni0 up

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout api.key -out api.crt -days 2 \
	-subj /CN=rig -addext subjectAltName=IP:127.0.0.1 2>/dev/null
openssl rand -hex 16 >token
echo "$(cat token),admin,1,system:masters" >tokens.csv
touch boxed
until [ -s registry ]; do sleep 0.05; done

mkdir cni
cat >cni/10.conflist <<END
{"cniVersion": "1.0.0", "name": "rig", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
cat >containerd.toml <<END
version = 2
root = "/var/lib/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$(cat registry)/pause:1"
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
registryPullQPS: 0
serializeImagePulls: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
END

etcd --data-dir /run/etcd >etcd.log 2>&1 &
containerd --config containerd.toml &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=10.88.0.1 \
	--tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
	--service-account-key-file=api.crt --service-account-signing-key-file=api.key --service-account-issuer=https://localhost \
	--service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP \
	--disable-admission-plugins=TaintNodesByCondition >api.log 2>&1 &
until kubectl get --raw /readyz >/dev/null 2>&1; do
	kill -0 $! || { cat api.log; exit 1; }
	sleep 0.5
done
kube-controller-manager --kubeconfig=inside --leader-elect=false --secure-port=0 \
	--controllers=serviceaccount-controller,resourcequota-controller >controllers.log 2>&1 &
kube-scheduler --kubeconfig=inside --leader-elect=false --secure-port=0 >scheduler.log 2>&1 &
kubelet --config=kubelet.yaml --kubeconfig=inside --root-dir="$dir/kubelet" --cert-dir=pki --node-ip=10.88.0.1 --hostname-override=node &
until kubectl wait --for=condition=Ready node/node >/dev/null 2>&1 && kubectl get serviceaccount default >/dev/null; do
	kill -0 $!
	sleep 0.3
done
touch ready
wait $!
