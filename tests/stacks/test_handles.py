"""What an app can give to a fleet, and what it gets back."""

import json
import re

import pytest
from aws_cdk import CfnParameter, Environment, SecretValue, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk.assertions import Annotations, Match, Template
from pydantic import ValidationError

from batchyard.config import Alerts, Capacity, Config, Job, Network, Nextflow, Pool, Storage, Volume
from batchyard.errors import InputError
from batchyard.plan.manifest import Manifest
from batchyard.plan.names import partition_of
from batchyard.stacks import Fleet
from batchyard.testing import templates
from support import cfn_lint
from support.synth import new_app, resources

POOLS = {"a": Pool(instance_types=["m5.large"], on_demand=None)}


def small(**keys):
    return Config(**{"pools": POOLS, "nextflow": None, **keys})


def new_stack():
    return Stack(new_app(), "Host", env=Environment(account="111122223333", region="us-east-1"))


def one(template, kind, part=""):
    (found,) = (properties for id, properties in resources(template, kind).items() if part in id)
    return found


def flat(value):
    """A template's value as text, with each reference as its logical id less the hash."""
    if isinstance(value, dict):
        ((function, argument),) = value.items()
        if function == "Fn::Join":
            return "".join(map(flat, argument[1]))
        return re.sub(r"[0-9A-F]{8}$", "", argument if isinstance(argument, str) else argument[0])
    return value


def manifest_of(template, name="batchyard"):
    values = {found["Name"]: flat(found["Value"]) for found in resources(template, "SSM::Parameter").values()}
    return Manifest.from_parameters(name, values)


def may(template, holder, action):
    """The resources that the policies whose id holds `holder` allow an action on."""
    policies = resources(template, "IAM::Policy") | resources(template, "IAM::ManagedPolicy")
    found = []
    for statement in (
        s for id, p in policies.items() if holder in id for s in p["PolicyDocument"]["Statement"]
    ):
        actions, arns = (
            [v] if isinstance(v, str | dict) else v for v in map(statement.get, ("Action", "Resource"))
        )
        found += [flat(arn).removeprefix("arn:AWS::Partition:s3:::") for arn in arns if action in actions]
    return found


@pytest.fixture(scope="module")
def wired():
    """One app that gives the fleet all that it can take."""
    stack = new_stack()
    vpc = ec2.Vpc(stack, "Vpc", max_azs=2)
    text = {
        name: CfnParameter(stack, name).value_as_string for name in ("Image", "Table", "Team", "Mail", "Snap")
    }
    config = Config(
        tags={"team": text["Team"]},
        storage=Storage(read=[s3.Bucket(stack, "Refs").s3_url_for_object("human")]),
        pools={"a": Pool(instance_types=["m5.large"], volumes=[Volume(mount="/ref", snapshot=text["Snap"])])},
        nextflow=Nextflow(image=text["Image"]),
        jobs={
            "index": Job(
                image=text["Image"], command=["index", text["Table"]], environment={"T": text["Table"]}
            )
        },
        alerts=Alerts(email=[text["Mail"]]),
    )
    fleet = Fleet(
        stack,
        "Fleet",
        config=config,
        vpc=vpc,
        vpc_subnets=ec2.SubnetSelection(subnets=vpc.private_subnets[1:]),
        security_groups=[ec2.SecurityGroup(stack, "Own", vpc=vpc)],
        work_bucket=s3.Bucket(stack, "Work"),
        state_bucket=s3.Bucket(stack, "State", encryption=s3.BucketEncryption.KMS),
        encryption_key=kms.Key(stack, "Master"),
    )
    grant = fleet.grant_run(iam.Role(stack, "Scientists", assumed_by=iam.AccountRootPrincipal()))
    fleet.allow_read(s3.Bucket(stack, "Reads", encryption=s3.BucketEncryption.KMS), "runs/*")
    fleet.allow_write(s3.Bucket.from_bucket_name(stack, "Out", "deliveries"))
    ec2.SecurityGroup(stack, "Database", vpc=vpc).connections.allow_from(fleet, ec2.Port.tcp(5432))
    fleet.pools["a"].environments["spot"].add_property_override("ComputeResources.BidPercentage", 60)
    fleet.pools["a"].launch_templates[0].add_property_override("LaunchTemplateData.KeyName", "debug")
    return stack, fleet, grant, Template.from_stack(stack).to_json()


def test_tokens_reach_the_template_and_it_is_valid(wired):
    *_, template = wired
    container = one(template, "Batch::JobDefinition", "jobindex")["ContainerProperties"]
    assert (container["Image"], container["Command"]) == ({"Ref": "Image"}, ["index", {"Ref": "Table"}])
    assert {"Name": "T", "Value": {"Ref": "Table"}} in container["Environment"]
    assert one(template, "Batch::JobQueue", "aSpot")["Tags"]["team"] == {"Ref": "Team"}
    assert one(template, "SNS::Subscription")["Endpoint"] == {"Ref": "Mail"}
    assert "Token[" not in json.dumps(template)
    assert [found for found in cfn_lint.findings(json.dumps(template)) if found.startswith("[E")] == []


def test_hosts_use_the_chosen_subnets_and_groups(wired):
    *_, template = wired
    hosts = one(template, "Batch::ComputeEnvironment", "aSpot")["ComputeResources"]
    assert [*map(flat, hosts["Subnets"])] == ["VpcPrivateSubnet2Subnet"]
    assert [*map(flat, hosts["SecurityGroupIds"])] == ["Own"]
    assert manifest_of(template).network_mode == "nat"
    rule = one(template, "EC2::SecurityGroupIngress")
    assert (flat(rule["GroupId"]), flat(rule["SourceSecurityGroupId"]), rule["ToPort"]) == (
        "Database",
        "Own",
        5432,
    )


def test_the_given_buckets_and_key_are_used(wired):
    stack, _, _, template = wired
    manifest = manifest_of(template)
    assert (manifest.work_bucket, manifest.state_bucket, manifest.encryption_key) == (
        "Work",
        "State",
        "Master",
    )
    assert not [id for id in resources(template, "S3::Bucket") if id.startswith("Fleet")]
    assert "StateKey" in may(template, "HeadPolicy", "kms:Decrypt")
    statements = one(template, "KMS::Key", "Master")["KeyPolicy"]["Statement"]
    assert {"Service": "logs.us-east-1.amazonaws.com"} in [statement["Principal"] for statement in statements]
    callers = [
        s["Condition"]["ArnEquals"]["aws:PrincipalArn"] for s in statements if s["Principal"] == {"AWS": "*"}
    ]
    assert [flat(arn).rpartition("/")[2] for arn in callers] == ["AWSServiceRoleForAutoScaling"] * 2
    Annotations.from_stack(stack).has_no_info("*", Match.string_like_regexp("key-policy"))


@pytest.mark.parametrize("holder", ["TaskPolicy", "JobPolicy", "HeadPolicy", "CliPolicy", "Scientists"])
def test_an_allowed_folder_reaches_every_reader_even_one_granted_before(wired, holder):
    *_, template = wired
    readable = may(template, holder, "s3:GetObject")
    assert {"Refs/human/*", "Reads/runs/*", "deliveries/*"} <= set(readable)
    assert len(readable) == len(set(readable))
    assert "ReadsKey" in may(template, holder, "kms:Decrypt")
    assert ("deliveries/*" in may(template, holder, "s3:PutObject")) == (
        holder in ("JobPolicy", "HeadPolicy")
    )


def test_the_checks_before_a_run_know_the_allowed_folders(wired):
    *_, template = wired
    manifest = manifest_of(template)
    assert manifest.readable[:2] == ("s3://Refs/human/", "s3://Reads/runs/")
    assert manifest.writable == ("s3://deliveries/",)


def test_the_handles_are_the_fleets_resources(wired):
    stack, fleet, grant, template = wired
    assert isinstance(grant, iam.Grant)
    assert grant.success
    handles = {
        "FleetComputeJobsjobindex": fleet.job_definitions["index"].job_definition_arn,
        "FleetComputeJobshead": fleet.head_definition.job_definition_arn,
        "FleetComputeAlerts": fleet.alert_topic.topic_arn,
        "FleetStorageLogs": fleet.log_group.log_group_name,
        "Work": fleet.work_bucket.bucket_name,
        "State": fleet.state_bucket.bucket_name,
        "Vpc": fleet.vpc.vpc_id,
    }
    assert [flat(stack.resolve(value)) for value in handles.values()] == list(handles)
    assert one(template, "Batch::ComputeEnvironment", "aSpot")["ComputeResources"]["BidPercentage"] == 60
    assert one(template, "EC2::LaunchTemplate", "Poola")["LaunchTemplateData"]["KeyName"] == "debug"


def test_the_ready_made_app_hands_out_the_same_handles(tmp_path):
    def customize(fleet):
        database = ec2.SecurityGroup(fleet, "Database", vpc=fleet.vpc)
        database.connections.allow_from(fleet, ec2.Port.tcp(5432))
        fleet.vpc.add_interface_endpoint("Sqs", service=ec2.InterfaceVpcEndpointAwsService.SQS)
        fleet.allow_read(s3.Bucket.from_bucket_name(fleet, "Reads", "reads"))
        fleet.work_bucket.add_lifecycle_rule(prefix="results/tmp/", expired_object_delete_marker=True)
        with pytest.raises(InputError, match="state bucket"):
            fleet.allow_read(fleet.state_bucket)

    path = tmp_path / "batchyard.yaml"
    path.write_text("network: {mode: nat, zones: 2}\nnextflow: false\npools: {a: {instance_types: m5.large}}")
    stacks = templates(path, region="us-east-1", customize=customize)
    compute, storage = stacks["batchyard-compute"], stacks["batchyard-storage"]
    assert flat(one(compute, "EC2::SecurityGroup", "FleetDatabase")["VpcId"]) == "FleetNetworkVpc"
    assert flat(one(compute, "EC2::SecurityGroupIngress")["SourceSecurityGroupId"]) == "FleetNetworkHosts"
    subnets = one(compute, "EC2::VPCEndpoint", "Sqs")["SubnetIds"]
    assert [*map(flat, subnets)] == ["FleetNetworkPrivate0", "FleetNetworkPrivate1"]
    assert "s3://reads/" in manifest_of(compute).readable
    assert "results/tmp/" in json.dumps(one(storage, "S3::Bucket", "Work"))


def test_a_vpc_with_private_subnets_and_no_mode_warns_and_moves_no_host():
    stack = new_stack()
    vpc = ec2.Vpc(stack, "Vpc", max_azs=1)
    Fleet(stack, "Unsaid", config=small(name="unsaid"), vpc=vpc)
    Fleet(stack, "Said", config=small(network=Network(mode="public")), vpc=vpc)
    warnings = Annotations.from_stack(stack).find_warning("*", Match.string_like_regexp("public-by-default"))
    assert [warning.id for warning in warnings] == ["/Host/Unsaid"]
    hosts = one(Template.from_stack(stack).to_json(), "Batch::ComputeEnvironment", "Unsaid")[
        "ComputeResources"
    ]
    assert [*map(flat, hosts["Subnets"])] == ["VpcPublicSubnet1Subnet"]


def test_what_cannot_work_gets_one_clear_error():
    stack = new_stack()
    vpc, public = ec2.Vpc(stack, "Vpc", max_azs=1), ec2.SubnetSelection(subnet_type=ec2.SubnetType.PUBLIC)
    bucket = s3.Bucket(stack, "Data")
    Fleet(stack, "First", config=small())
    mistakes = {
        "already has a fleet named batchyard": {"config": small()},
        "Pass vpc too": {"vpc_subnets": public},
        "vpc_subnets are public": {
            "config": small(network=Network(mode="nat")),
            "vpc": vpc,
            "vpc_subnets": public,
        },
        "belong to an existing VPC": {"security_groups": [ec2.SecurityGroup(stack, "Own", vpc=vpc)]},
        "Use two buckets": {"work_bucket": bucket, "state_bucket": bucket},
        "Both state_bucket and": {
            "config": small(storage=Storage(state_bucket="old")),
            "state_bucket": bucket,
        },
    }
    for number, (words, arguments) in enumerate(mistakes.items()):
        with pytest.raises(InputError, match=words):
            Fleet(stack, f"Fleet{number}", **arguments)
    with pytest.raises(ValidationError, match=r"CDK token.*max_vcpus"):
        Capacity(max_vcpus=CfnParameter(stack, "Most", type="Number").value_as_number)


def test_a_secrets_value_never_enters_a_job_definition():
    stack = new_stack()
    password = SecretValue.secrets_manager("database").unsafe_unwrap()
    Fleet(stack, "Fleet", config=small(jobs={"load": Job(image="x", environment={"PASSWORD": password})}))
    with pytest.raises(RuntimeError, match="job_load holds a secret's value"):
        Template.from_stack(stack)


@pytest.mark.parametrize("region", ["cn-north-1", "cn-northwest-1", "us-gov-west-1"])
def test_endpoints_have_the_names_that_the_cdk_knows_them_by(region):
    stack = Stack(new_app(), "Host", env=Environment(region=region))
    secret = f"arn:{partition_of(region)}:secretsmanager:{region}:111122223333:secret:a-AbCdEf"
    nextflow = Nextflow(image="x", git_secret=secret)
    Fleet(stack, "Fleet", config=small(network=Network(mode="isolated"), nextflow=nextflow))
    endpoints = resources(Template.from_stack(stack).to_json(), "EC2::VPCEndpoint").values()
    names = [endpoint["ServiceName"] for endpoint in endpoints if "SubnetIds" in endpoint]
    services = (ec2.InterfaceVpcEndpointAwsService(name.partition(f"{region}.")[2]) for name in names)
    assert len(names) == 9
    assert names == [stack.resolve(service.name) for service in services]
