# shellcheck shell=bash disable=SC2154,SC2034 # testbed.sh sets dir, base and mark, and reads the rest.
# EC2: moto on loopback, which checks signatures. Its instances exist only in name, and
# DIR/cloud_ssh_config leads every address to the testbed's sshd. ec2.py describes its two ports.
exported=("AWS_REGION=us-east-1" "AWS_ACCESS_KEY_ID=AKIATESTBED" "AWS_SECRET_ACCESS_KEY=testbed-secret"
  "AWS_SESSION_TOKEN=" "AWS_CONFIG_FILE=/dev/null" "AWS_SHARED_CREDENTIALS_FILE=/dev/null" "no_proxy=127.0.0.1")

require_system() {
  require curl python3
  python3 -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("moto"))' ||
    die "missing moto; install .ci/needs/cloud.pip"
}
cancel_jobs() { :; }

start_system() {
  endpoint=http://127.0.0.1:$((base + 1))
  exported+=("AWS_ENDPOINT_URL=$endpoint" "AWS_ENDPOINT_URL_EC2=$endpoint")
  sed 's/^Host .*/Host */' "$dir/ssh_config" >"$dir/cloud_ssh_config"
  env "${exported[@]}" "$mark" setsid python3 "$here/testbed/ec2.py" $((base + 1)) \
    </dev/null >"$dir/log/moto.log" 2>&1 &
  within 120 quietly curl -qf --noproxy '*' "$endpoint/testbed/instances"
}
