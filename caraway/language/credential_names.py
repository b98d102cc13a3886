"""A job's credentials. Each goes by the name of the submit command that gives its path."""

PROXY = "x509userproxy"
TOKEN = "scitokens_file"
KEY_ID = "aws_access_key_id_file"
SECRET_KEY = "aws_secret_access_key_file"
SESSION_TOKEN = "aws_session_token_file"
CREDENTIALS = {
    PROXY: "x509userproxy",
    TOKEN: "ScitokensFile",
    KEY_ID: "EC2AccessKeyId",
    SECRET_KEY: "EC2SecretAccessKey",
    SESSION_TOKEN: "EC2SessionToken",
}
"""Each command, with the attribute that holds its path."""
S3_KEYS = (KEY_ID, SECRET_KEY, SESSION_TOKEN)
"""Only the agent reads these."""
MAX_BYTES = 1 << 20
