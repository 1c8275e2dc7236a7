package write

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

// inDoubt is the verdict on a statement that leaves every definition as it was.
func inDoubt() error {
	return &endpoint.Unrepeatable{Cause: errors.New("it may have run just before the job stopped, and nothing on the target tells")}
}

// judge marks the refusal of an ALTER, a RENAME or a TRUNCATE as Unrepeatable if a new copy of its tables mends it.
// The source took the statement, so that is every refusal but those which would meet the new copy too.
func (w *Writer) judge(ddl *model.DDL, refusal error) error {
	code := client.ErrorCode(refusal)
	if !isPermanent(refusal) || code == 0 || isAboutServer(code) {
		return refusal
	}
	if code == mysql.ER_TABLE_EXISTS_ERROR {
		if err := w.checkNewNames(ddl); err != nil {
			return errors.Join(refusal, err)
		}
	}
	return &endpoint.Unrepeatable{Cause: refusal}
}

// checkNewNames fails if a table that is in a rename's way has rows. They are not the job's, and a new copy would take their place.
func (w *Writer) checkNewNames(ddl *model.DDL) error {
	folds, err := w.foldsNames()
	if err != nil {
		return err
	}
	for _, change := range ddl.Tables {
		name := change.After.Name
		if slices.ContainsFunc(ddl.Tables, func(other model.TableChange) bool { return fold(folds, other.Before.Name) == fold(folds, name) }) {
			continue
		}
		if rows, err := w.control.conn.Query("SELECT 1 FROM " + name.Quoted() + " LIMIT 1"); len(rows) > 0 {
			return fmt.Errorf("%s has rows of its own: rename or drop it", name)
		} else if !catalog.IsMissing(err) && err != nil {
			return err
		}
	}
	return nil
}

// isAboutServer tells an error of the account, or of the server's state or resources, and not of a table.
func isAboutServer(code uint16) bool {
	const (
		innoDBReadOnly, tempFileWrite, forcedRecovery, onlineLogFull = 1874, 1878, 1881, 1799
		hookRefused, diskFull, needsPrivilege, schemaReadOnly        = 3100, 3675, 3879, 3989
	)
	return slices.Contains([]uint16{
		mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR,
		mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_USER_LIMIT_REACHED, mysql.ER_MUST_CHANGE_PASSWORD, needsPrivilege,

		mysql.ER_OPTION_PREVENTS_STATEMENT, mysql.ER_READ_ONLY_MODE, mysql.ER_OPEN_AS_READONLY, mysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION,
		innoDBReadOnly, forcedRecovery, schemaReadOnly, hookRefused,

		mysql.ER_DISK_FULL, mysql.ER_RECORD_FILE_FULL, mysql.ER_ERROR_ON_WRITE, mysql.ER_CANT_CREATE_FILE, mysql.ER_GET_ERRNO,
		mysql.ER_OUTOFMEMORY, mysql.ER_OUT_OF_RESOURCES, mysql.ER_LOCK_TABLE_FULL, tempFileWrite, onlineLogFull, diskFull,
	}, code)
}
