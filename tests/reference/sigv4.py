"""Signs requests again with botocore, and prints the signatures, one a line.

python sigv4.py SECRET_KEY SERVICE REGION REQUEST_AS_JSON...
"""

import json
import sys

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

secret, service, region, *requests = sys.argv[1:]
signer = SigV4Auth(Credentials("unused", secret), service, region)

for sent in map(json.loads, requests):
    request = AWSRequest(sent["method"], sent["url"], sent["headers"], sent["body"].encode())
    request.context["timestamp"] = request.headers["x-amz-date"]
    request.headers.replace_header("x-amz-content-sha256", signer.payload(request))
    print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))
