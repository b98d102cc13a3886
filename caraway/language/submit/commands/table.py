"""Every submit command that HTCondor has: its other names, and whether it is used, refused or ignored."""

from __future__ import annotations

KNOBS = {
    "APPEND_REQUIREMENTS": "",
    "DEFAULT_JOB_MAX_RETRIES": "2",
    "JOB_DEFAULT_LEASE_DURATION": "1200",
    "JOB_DEFAULT_REQUESTCPUS": "1",
    "JOB_DEFAULT_REQUESTDISK": "MAX({1024, (TransferInputSizeMB + 1) * 1.25}) * 1024",
    "JOB_DEFAULT_REQUESTMEMORY": "128",
}
"""The pool's settings that affect a new job's ad, with their defaults."""

BOOLEANS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}

# Commands that set one attribute, by the kind of value. The attribute's name works as the command too.
EXPRESSIONS = {
    "allowed_execute_duration": "AllowedExecuteDuration",
    "allowed_job_duration": "AllowedJobDuration",
    "job_max_vacate_time": "JobMaxVacateTime",
    "keep_claim_idle": "KeepClaimIdle",
    "leave_in_queue": "LeaveJobInQueue",
    "max_job_retirement_time": "MaxJobRetirementTime",
    "max_transfer_input_mb": "MaxTransferInputMB",
    "max_transfer_output_mb": "MaxTransferOutputMB",
    "next_job_start_delay": "NextJobStartDelay",
    "noop_job": "IsNoopJob",
    "noop_job_exit_code": "NoopJobExitCode",
    "noop_job_exit_signal": "NoopJobExitSignal",
    "on_exit_hold": "OnExitHold",
    "on_exit_hold_reason": "OnExitHoldReason",
    "on_exit_hold_subcode": "OnExitHoldSubCode",
    "on_exit_remove": "OnExitRemove",
    "periodic_hold": "PeriodicHold",
    "periodic_hold_reason": "PeriodicHoldReason",
    "periodic_hold_subcode": "PeriodicHoldSubCode",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
    "periodic_vacate": "PeriodicVacate",
    "rank": "Rank",
    "stack_size": "StackSize",
    "want_graceful_removal": "WantGracefulRemoval",
}
STRINGS = {
    "batch_id": "JobBatchId",
    "batch_name": "JobBatchName",
    "description": "JobDescription",
    "job_ad_information_attrs": "JobAdInformationAttrs",
    "job_machine_attrs": "JobMachineAttrs",
    "notify_user": "NotifyUser",
    "project_name": "ProjectName",
    "remote_initialdir": "RemoteIwd",
    "submit_event_notes": "SubmitEventNotes",
    "submit_event_user_notes": "SubmitEventUserNotes",
    "ulog_execute_attrs": "UserLogExecuteEventAttrs",
}
INTEGERS = {
    "coresize": "CoreSize",
    "job_machine_attrs_history_length": "JobMachineAttrsHistoryLength",
    "kill_sig_timeout": "KillSigTimeout",
    "max_idle": "JobMaterializeMaxIdle",
    "max_materialize": "JobMaterializeLimit",
    "priority": "JobPrio",
}
FLAGS = {
    "erase_output_and_error_on_restart": "EraseOutputAndErrorOnRestart",
    "load_profile": "LoadProfile",
    "log_xml": "UserLogUseXML",
    "preserve_relative_paths": "PreserveRelativePaths",
    "run_as_owner": "RunAsOwner",
    "transfer_output_folders": "TransferOutputFolders",
    "want_io_proxy": "WantIOProxy",
}
EC2_STRINGS = {
    "ec2_ami_id": "EC2AmiID",
    "ec2_availability_zone": "EC2AvailabilityZone",
    "ec2_block_device_mapping": "EC2BlockDeviceMapping",
    "ec2_iam_profile_arn": "EC2IamProfileArn",
    "ec2_iam_profile_name": "EC2IamProfileName",
    "ec2_instance_type": "EC2InstanceType",
    "ec2_keypair": "EC2KeyPair",
    "ec2_security_groups": "EC2SecurityGroups",
    "ec2_security_ids": "EC2SecurityIDs",
    "ec2_spot_price": "EC2SpotPrice",
    "ec2_user_data": "EC2UserData",
    "ec2_user_data_base64": "EC2UserDataBase64",
    "ec2_vpc_ip": "EC2VpcIP",
    "ec2_vpc_subnet": "EC2VpcSubnet",
}
EC2_TAG = "ec2_tag_"
OPEN_FAMILIES = ("my.", "request_", EC2_TAG)
"""Prefixes after which the user chooses the name."""

# The commands that have a rule (see `rules`), and those above that have other names.
# Each value lists the command's other names, in order of precedence.
_OTHER_NAMES = {
    "accounting_group": "AcctGroup",
    "accounting_group_user": "AcctGroupUser",
    "allow_crlf_script": "",
    "arguments": "args",
    "aws_access_key_id_file": "s3_access_key_id_file gs_access_key_id_file",
    "aws_region": "AWSRegion",
    "aws_secret_access_key_file": "s3_secret_access_key_file gs_secret_access_key_file",
    "aws_session_token_file": "",
    "checkpoint_exit_code": "SuccessCheckpointExitCode",
    "concurrency_limits": "",
    "concurrency_limits_expr": "",
    "container_image": "ContainerImage",
    "container_target_dir": "ContainerTargetDir",
    "copy_to_spool": "",
    "coresize": "core_size",
    "cron_day_of_month": "CronDayOfMonth",
    "cron_day_of_week": "CronDayOfWeek",
    "cron_hour": "CronHour",
    "cron_minute": "CronMinute",
    "cron_month": "CronMonth",
    "cron_prep_time": "CronPrepTime",
    "cron_window": "CronWindow",
    "dagman_log": "DAGManNodesLog",
    "deferral_prep_time": "DeferralPrepTime",
    "deferral_time": "DeferralTime",
    "deferral_window": "DeferralWindow",
    "disk_usage": "DiskUsage",
    "docker_image": "DockerImage",
    "docker_network_type": "DockerNetworkType",
    "docker_override_entrypoint": "DockerOverrideEntrypoint",
    "docker_pull_policy": "DockerPullPolicy",
    **EC2_STRINGS,
    "ec2_access_key_id": "EC2AccessKeyId",
    "ec2_keypair": "ec2_key_pair EC2KeyPair",
    "ec2_secret_access_key": "EC2SecretAccessKey",
    "ec2_tag_names": "EC2TagNames",
    "ec2_user_data_file": "EC2UserDataFile",
    "email_attributes": "EmailAttributes",
    "env": "",
    "environment": "",
    "environment_file": "EnvironmentFile",
    "error": "stderr",
    "executable": "cmd",
    "getenv": "get_env",
    "gpus_maximum_capability": "",
    "gpus_minimum_capability": "",
    "gpus_minimum_memory": "",
    "gpus_minimum_runtime": "",
    "grid_resource": "GridResource",
    "hold": "",
    "hold_kill_sig": "HoldKillSig",
    "image_size": "ImageSize",
    "initialdir": "iwd initial_dir job_iwd",
    "input": "stdin",
    "job_lease_duration": "JobLeaseDuration",
    "kill_sig": "KillSig",
    "log": "UserLog",
    "max_idle": "materialize_max_idle",
    "max_retries": "JobMaxRetries",
    "mount_under_scratch": "",
    "nice_user": "NiceUser",
    "notification": "JobNotification",
    "output": "stdout",
    "output_destination": "OutputDestination",
    "output_directory": "OutputDirectory",
    "priority": "prio",
    "rank": "preferences",
    "remove_kill_sig": "RemoveKillSig",
    "request_cpus": "RequestCpus",
    "request_disk": "RequestDisk",
    "request_gpus": "RequestGPUs",
    "request_memory": "RequestMemory",
    "require_gpus": "RequireGPUs",
    "requirements": "",
    "retry_request_disk": "",
    "retry_request_disk_increase": "",
    "retry_request_disk_max": "",
    "retry_request_memory": "",
    "retry_request_memory_increase": "",
    "retry_request_memory_max": "",
    "retry_until": "",
    "scitokens_file": "ScitokensFile",
    "shell": "",
    "should_transfer_files": "ShouldTransferFiles",
    "skip_filechecks": "",
    "stream_error": "StreamErr",
    "stream_input": "StreamIn",
    "stream_output": "StreamOut",
    "success_exit_code": "JobSuccessExitCode",
    "transfer_checkpoint_files": "TransferCheckpoint",
    "transfer_container": "TransferContainer",
    "transfer_error": "TransferErr",
    "transfer_executable": "TransferExecutable",
    "transfer_input": "TransferIn",
    "transfer_input_files": "TransferInputFiles",
    "transfer_output": "TransferOut",
    "transfer_output_files": "TransferOutputFiles",
    "transfer_output_remaps": "TransferOutputRemaps",
    "transfer_plugins": "TransferPlugins",
    "universe": "JobUniverse",
    "use_scitokens": "use_scitoken",
    "use_x509userproxy": "",
    "want_job_networking": "WantJobNetworking",
    "wantnametag": "",
    "when_to_transfer_output": "WhenToTransferOutput",
    "x509userproxy": "",
}

_REFUSED = {
    "ports of containers": "container_service_names",
    "logins that are sent without being named in transfer_input_files": "docker_send_credentials",
    "new EC2 key pairs": "ec2_keypair_file ec2_key_pair_file",
    "EC2 volumes and elastic addresses": "ec2_ebs_volumes ec2_elastic_ip",
    "raw EC2 parameters": "ec2_parameter_names",
    "Java jobs": "jar_files java_vm_args java_vm_arguments",
    "virtual machines": "vm_type vm_disk vm_memory",
    "checkpoints by URL": "checkpoint_destination",
    "inputs that are published by HTTP": "public_input_files",
    "OAuth services": "use_oauth_services",
    "encrypted folders": "encrypt_execute_directory",
    "changes of Unix group": "primary_unix_group",
    "common input files": "transfer_common_input",
    "tool daemons": "suspend_job_at_exec tool_daemon_cmd",
    "commands of HTCondor 6": "arguments2 environment2 exit_requirements",
    "dataflow jobs": "skip_if_dataflow",
    "jobs that complete without running": "noop_job",
    "matches by CUDA version": "cuda_version",
    "transfers with encryption of their own": "encrypt_input_files encrypt_output_files",
    "user logs in XML": "log_xml",
    "calls of condor_chirp": "want_io_proxy",
    "changes to a job when it is evicted": "on_evict_checks",
    "files that are appended to": "append_files",
}
REFUSED = {name: feature for feature, names in _REFUSED.items() for name in names.split()}
"""Commands without which the job would give another result, each with the feature that it belongs to."""

_REFUSED_ATTRIBUTES = {
    "ports of containers": "ContainerServiceNames",
    "named chroots": "RequestedChroot",
    "new EC2 key pairs": "EC2KeyPairFile",
    "EC2 volumes and elastic addresses": "EC2EBSVolumes EC2ElasticIP",
    "checkpoints by URL": "CheckpointDestination",
    "checkpoints on the machine's signal": "WantCheckpointSignal",
    "inputs that are published by HTTP": "PublicInputFiles",
    "OAuth services": "OAuthServicesNeeded",
    "encrypted folders": "EncryptExecuteDirectory",
    "transfers with encryption of their own": "EncryptInputFiles EncryptOutputFiles",
    "common input files": "CommonInputFiles",
    "tool daemons": "SuspendJobAtExec ToolDaemonCmd",
    "commands before and after a job": "PreCmd PostCmd",
    "parallel jobs": "WantParallelScheduling",
    "dataflow jobs": "SkipIfDataflow",
    "jobs that complete without running": "IsNoopJob",
    "user logs in XML": "UserLogUseXML",
    "calls of condor_chirp": "WantIOProxy",
}
REFUSED_ATTRIBUTES = {
    name.lower(): feature for feature, names in _REFUSED_ATTRIBUTES.items() for name in names.split()
}
"""The attributes by which a job asks HTCondor for such a feature."""

_IGNORED = """batch_extra_submit_args batch_project batch_queue batch_runtime container_is_common
    delegate_job_gsi_credentials_lifetime dont_encrypt_input_files
    dont_encrypt_output_files match_list_length rendezvousdir starter_debug starter_log
    submit_event_notes_attrs
    job_ad_information_attrs job_machine_attrs load_profile machine_count node_count jobset
    email_attributes job_machine_attrs_history_length keep_claim_idle
    manifest manifest_dir next_job_start_delay noop_job_exit_code noop_job_exit_signal ulog_execute_attrs"""
WITHOUT_EFFECT = frozenset(_IGNORED.split())
"""Commands that are ignored with a warning, since they change no result.

Those that are also in a table above still set their attribute.
"""

ATTRIBUTES = EXPRESSIONS | STRINGS | INTEGERS | FLAGS

COMMANDS = {
    name: f"{name} {_OTHER_NAMES.get(name, '')} {ATTRIBUTES.get(name, '')}".lower().split()
    for name in sorted({*ATTRIBUTES, *_OTHER_NAMES, *REFUSED, *WITHOUT_EFFECT})
}
"""Each command, with all its names in lower case."""
SPELLINGS = {spelling: name for name, spellings in COMMANDS.items() for spelling in spellings}


def is_command(key: str) -> bool:
    """Whether a lower-case name is a submit command, as opposed to a macro of the user's own."""
    return key in SPELLINGS or key.startswith(OPEN_FAMILIES)
