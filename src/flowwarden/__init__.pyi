# The public names. After a change, run `make docs`.
from .api.blocking import allowed as allowed
from .api.blocking import approve_block as approve_block
from .api.blocking import blocks as blocks
from .api.blocking import enforce as enforce
from .api.blocking import lift_block as lift_block
from .api.device_inventory import devices as devices
from .api.drill import drill as drill
from .api.evaluate import compare as compare
from .api.evaluate import evaluate as evaluate
from .api.flows import read_flows as read_flows
from .api.flows import read_mqtt as read_mqtt
from .api.flows import write_flows as write_flows
from .api.flows import write_mqtt as write_mqtt
from .api.incident_reports import report as report
from .api.learn import learn as learn
from .api.load import load as load
from .api.model_versions import export_model as export_model
from .api.model_versions import model_versions as model_versions
from .api.model_versions import roll_back as roll_back
from .api.operation_export import read_operations as read_operations
from .api.operation_export import write_operations as write_operations
from .api.predict import predict as predict
from .api.reproduce import reproduce as reproduce
from .api.review import TableReview as TableReview
from .api.scan import scan as scan
from .api.train import train as train
from .api.watch import watch as watch
from .classify.table_model import TableModel as TableModel
from .errors import IncompleteScan as IncompleteScan
from .errors import InputError as InputError
from .errors import UnreadInputWarning as UnreadInputWarning
from .incidents.incident import Incident as Incident
from .learning.model_file import Model as Model
from .tables.table_settings import TableSettings as TableSettings

__version__: str
